"""`uavpipe export`."""

from uavpipe.cli.commands import make_command
from uavpipe.settings.export import ExportSettings

HELP = """Write a model as ONNX or OpenVINO, for other programs.

MODEL is a shipped model, such as fast, or a .safetensors file from `uavpipe train`.
"""

command = make_command("export", "export_model", "model", ExportSettings, HELP)
