from django.dispatch import Signal

# Sent, with no arguments, after a commit that changed a document or the mode.
policies_changed = Signal()
