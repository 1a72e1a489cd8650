"""What must hold of every page. Each check returns its findings as text."""

from axe_playwright_python.sync_playwright import Axe

_WATCH_FOCUS = """() => {
  const controls = "a[href], button, input, select, textarea, summary";
  window.unreached = new Set([...document.querySelectorAll(controls)].filter(
    each => each.checkVisibility({visibilityProperty: true}) && !each.disabled
      && each.tabIndex >= 0
      && !each.matches("[type=radio]:not(:checked)")));
  window.unmarked = [];
  document.addEventListener("focusin", ({target}) => {
    if (unreached.delete(target) && getComputedStyle(target).outlineStyle === "none") {
      unmarked.push(target);
    }
  });
  return unreached.size;
}"""
_TAGS = "list => [...window[list]].map(each => each.outerHTML.slice(0, 120))"


def accessibility_findings(page):
    violations = Axe().run(page).response["violations"]
    return [
        f"axe {each['id']} ({len(each['nodes'])}): {each['nodes'][0]['html'][:160]}"
        f" {each['nodes'][0]['failureSummary'][:260]}"
        for each in violations
        if each["impact"] in ("serious", "critical")
    ]


def overflow_findings(page):
    excess_pixels = page.evaluate("document.documentElement.scrollWidth - innerWidth")
    return [f"{excess_pixels} pixels wider than the window"] if excess_pixels > 0 else []


def keyboard_findings(page):
    """Tab must reach every control, and show where it is."""
    left = page.evaluate(_WATCH_FOCUS)
    # A field for a date takes several presses, and a box that scrolls takes one.
    for _ in range(4):
        for _ in range(left + 8):
            page.keyboard.press("Tab")
        if not (left := page.evaluate("unreached.size")):
            break
    return [
        *(f"Tab never reaches {tag}" for tag in page.evaluate(_TAGS, "unreached")[:3]),
        *(f"focus is not shown on {tag}" for tag in page.evaluate(_TAGS, "unmarked")[:3]),
    ]
