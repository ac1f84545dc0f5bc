"""Writes the descriptors of Flyte's run services, and all that they import, to the given path."""

import sys
from pathlib import Path

from flyteidl2.workflow import events_proxy_service_pb2, internal_run_service_pb2, run_info_pb2, run_service_pb2
from google.protobuf.descriptor_pb2 import FileDescriptorSet

files = FileDescriptorSet()


def add(file):
    if all(added.name != file.name for added in files.file):
        for dependency in file.dependencies:
            add(dependency)
        file.CopyToProto(files.file.add())


for module in (events_proxy_service_pb2, internal_run_service_pb2, run_info_pb2, run_service_pb2):
    add(module.DESCRIPTOR)
Path(sys.argv[1]).write_bytes(files.SerializeToString())
