"""The exception types. Each also derives from the built-in type that describes it."""


class VFIError(Exception):
    """An expected failure, whose message names the cause and the remedy."""


class InvalidArgumentError(VFIError, ValueError):
    """An argument, a model setting or a plan has a value that is not allowed."""


class DeviceError(VFIError, ValueError):
    """`device` names a GPU that cannot be used."""


class DeviceMemoryError(VFIError, MemoryError):
    """A GPU ran out of memory."""


class InvalidWeightsError(VFIError, ValueError):
    """A weights file is corrupt, or does not match the model."""


class WeightsNotFoundError(VFIError, FileNotFoundError):
    """A weights file does not exist, or cannot be downloaded."""


class FileWriteError(VFIError, OSError):
    """An output file cannot be written."""
