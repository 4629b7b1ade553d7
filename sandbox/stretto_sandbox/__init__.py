"""JavaScript and jq in child processes, with no environment, no files, and limits on the rest."""

from stretto_sandbox.pool import Sandbox
from stretto_sandbox.scripts import Language, Script, ScriptResult

__all__ = ["Language", "Sandbox", "Script", "ScriptResult"]
