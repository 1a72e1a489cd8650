from django.dispatch import Signal

# Sent, with no arguments, after a commit that changed a document or the mode.
policies_changed = Signal()
# Sent inside the transaction, with `document`, `previous_spec`, `actor` and `deleted`.
document_changed = Signal()
