class AgentError(Exception):
    """A failure that one line explains to the operator."""

    exit_status = 1


class BadInputError(AgentError):
    exit_status = 2
