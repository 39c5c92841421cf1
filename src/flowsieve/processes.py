"""Tell whether another process on this machine is still at work."""

import psutil


def has_ended(pid: int) -> bool:
    try:
        # In a container without an init process, a killed one stays listed as a zombie.
        return bool(psutil.Process(pid).status() == psutil.STATUS_ZOMBIE)
    except psutil.Error as error:
        return isinstance(error, psutil.NoSuchProcess)
