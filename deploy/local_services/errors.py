"""Failures, each with a message that names the cause and the remedy."""


class ServiceError(Exception):
    """A service could not be set up, started or stopped."""


class MissingPrerequisite(ServiceError):
    """A program that the service needs is not installed."""


class PortUnavailable(ServiceError):
    """The service cannot listen where it was asked to."""


class StartFailed(ServiceError):
    """The server exited or stayed unready."""


class NotReady(ServiceError):
    """A server answered a probe, but not the way a ready one does."""
