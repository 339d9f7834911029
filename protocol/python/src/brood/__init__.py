"""Delegate to supervised, confined LLM subagents through brood."""

from . import api
from ._client import Client, attach, launch
from ._host_tools import HostTool
from ._session import Run, Session
from ._wire import BroodError

__all__ = ["BroodError", "Client", "HostTool", "Run", "Session", "api", "attach", "launch"]
