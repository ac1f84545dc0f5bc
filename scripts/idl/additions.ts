/**
 * What the recorder needs and `@flyteorg/flyteidl2` lacks, by name and number. A field reads
 * `[optional|repeated] type name = number [in oneof]`; types are named without the `flyteidl2.` prefix.
 */
export interface Additions {
  /** Fields by message. A message that does not exist yet is created. */
  readonly messages: Record<string, ReadonlyArray<string>>
  /** Today's names of fields that the package knows by another, as `Message.old_name`. */
  readonly renames?: Record<string, string>
  /** Values by enum. An enum that does not exist yet is created. */
  readonly enums?: Record<string, Record<string, number>>
  /** Unary methods by service. `Name` takes a `NameRequest` and gives a `NameResponse`. */
  readonly services?: Record<string, ReadonlyArray<string>>
}

/** Enum values that share a prefix and count up from `first`. */
const numbered = (first: number, prefix: string, names: string) =>
  Object.fromEntries(names.split(" ").map((name, index) => [prefix + name, first + index]))

/** Fields that Flyte's server has gained since the package was published, by file. */
export const upstream: Record<string, Additions> = {
  "flyteidl2/common/phase.proto": { messages: {}, enums: { ActionPhase: { ACTION_PHASE_RECOVERED: 10 } } },
  "flyteidl2/common/list.proto": {
    messages: {},
    enums: { "Filter.Function": { VALUE_NOT_IN: 9, EXISTS: 15, NOT_EXISTS: 16 } }
  },
  "flyteidl2/common/cache.proto": {
    messages: { CacheMetadata: ["common.ActionAttemptIdentifier source_action_attempt = 1"] }
  },
  "flyteidl2/common/run.proto": {
    messages: { Relation: ["common.RunIdentifier related_to = 1", "common.RelationType relation_type = 2"] },
    enums: {
      RelationType: numbered(0, "RELATION_TYPE_", "UNSPECIFIED RERUN RECOVER SPAWN TRIGGERED ON_ARTIFACT")
    }
  },
  // These three files change a task spec's digest, which is computed over field names.
  "flyteidl2/core/artifact_id.proto": {
    messages: {
      ArtifactVersionId: ["core.ArtifactKey key = 1", "string version = 2"],
      TimePartition: ["string key = 3"]
    },
    enums: { Granularity: { WEEK: 5 } }
  },
  "flyteidl2/core/literals.proto": { messages: { Literal: ["core.ArtifactVersionId artifact_id = 9"] } },
  "flyteidl2/core/tasks.proto": {
    messages: {
      ReusePolicy: [
        "int32 min_replicas = 1",
        "int32 max_replicas = 2",
        "int32 concurrency = 3",
        "google.protobuf.Duration idle_ttl = 4",
        "google.protobuf.Duration scaledown_ttl = 5",
        "core.ReusePolicy.Scope scope = 6"
      ],
      TaskTemplate: ["core.ReusePolicy reuse_policy = 19", "core.WorkerKind worker_kind = 20"],
      TaskMetadata: ["bool produces_artifacts = 23", "google.protobuf.Duration cache_max_age = 24"],
      GPUAccelerator: ["core.AcceleratorModel accelerator_model = 5"],
      DataLoadingConfig: ["core.DataLoadingConfig.FileInputLayout file_input_layout = 6"]
    },
    enums: {
      "ReusePolicy.Scope": { GLOBAL: 0, RUN: 1 },
      "DataLoadingConfig.FileInputLayout": { DIRECT: 0, NAMED_DIR: 1 },
      WorkerKind: numbered(0, "WORKER_KIND_", "UNSPECIFIED SANDBOX"),
      AcceleratorModel: {
        ACCELERATOR_MODEL_UNSPECIFIED: 0,
        ...numbered(1, "NVIDIA_", "K80 M60 P4 P100 V100 T4 A10 A10G A100 A100_80GB L4 L40S"),
        ...numbered(13, "NVIDIA_", "H100 H100_MEGA_80GB H200 B200 GB200 GB10 RTX_PRO_6000 RTX_PRO_4500"),
        ...numbered(100, "GOOGLE_TPU_", "V5E V5P V6E"),
        ...numbered(200, "AMAZON_", "INF1 INF2 TRN1 TRN1N TRN2 TRN2U"),
        ...numbered(300, "AMD_", "MI100 MI210 MI250 MI250X MI300A MI300X MI325X MI350X MI355X"),
        HABANA_GAUDI1: 400
      }
    }
  },
  "flyteidl2/core/execution.proto": {
    messages: { LogContext: ["string pod_name_prefix = 4", "repeated string pod_name_prefixes = 5"] }
  },
  "flyteidl2/task/run.proto": {
    renames: { "RunSpec.cluster": "queue" },
    messages: {
      Recover: ["repeated string force_rerun_actions = 1"],
      RunSpec: [
        "google.protobuf.Timestamp run_start_time = 12",
        "uint32 max_action_concurrency = 13",
        "string run_base_dir = 14",
        "common.RunIdentifier related_to = 15",
        "string cluster_pool = 16",
        "task.TaskSpecSource task_spec_source = 17",
        "common.Relation relation = 18",
        "task.Recover recover = 19"
      ]
    },
    enums: { TaskSpecSource: numbered(0, "TASK_SPEC_SOURCE_", "UNSPECIFIED DEPLOYED EPHEMERAL") }
  },
  "flyteidl2/workflow/run_definition.proto": {
    renames: { "TaskAction.cluster": "queue" },
    messages: {
      ErrorInfo: ["string code = 3"],
      ActionAttempt: ["common.CacheMetadata cache_metadata = 14"],
      ActionEvent: ["common.CacheMetadata cache_metadata = 16"],
      Run: ["map<string,string> labels = 2"],
      ConditionActionMetadata: ["core.LiteralType type = 5"],
      SignalInfo: ["common.EnrichedIdentity signalled_by = 1", "core.Literal output = 2"],
      ActionDetails: [
        "workflow.ConditionAction condition = 9 in spec",
        "workflow.SignalInfo signal_info = 10 in result"
      ],
      ClusterEvent: [
        "workflow.ClusterEvent.Type type = 3",
        "string reason = 4",
        "string source_component = 5",
        "int32 count = 6"
      ]
    },
    enums: {
      "ClusterEvent.Type": { TYPE_UNSPECIFIED: 0, TYPE_NORMAL: 1, TYPE_WARNING: 2 },
      RunSource: { RUN_SOURCE_TRACKED: 4, RUN_SOURCE_ARTIFACT_TRIGGER: 5 }
    }
  },
  "flyteidl2/workflow/run_info.proto": {
    messages: {
      RunInfo: [
        "workflow.ConditionAction condition = 5",
        "core.Literal output = 6",
        "common.EnrichedIdentity principal = 7"
      ]
    }
  },
  "flyteidl2/workflow/run_service.proto": {
    messages: {
      ListRunsRequest: ["bool paused_actions_only = 9"],
      GetActionLogContextResponse: [
        "google.protobuf.Timestamp start_time = 3",
        "google.protobuf.Timestamp end_time = 4"
      ],
      // Declared only so that the RPC can answer that Flyte serves it.
      SignalEventRequest: [],
      SignalEventResponse: []
    },
    services: { RunService: ["SignalEvent"] }
  },
  "flyteidl2/workflow/internal_run_service.proto": {
    messages: {
      UpdateActionStatusRequest: [
        "optional core.Literal output = 3",
        "optional common.EnrichedIdentity principal = 4",
        "optional string abort_reason = 5"
      ]
    }
  }
}

/** The recorder's own protocol. Numbers on Flyte's messages start at 1001, far from any that Flyte will use. */
export const own: Record<string, Additions> = {
  "flyterecorder/v1/recorder.proto": {
    messages: {
      Origin: ["string source = 1", "string name = 2", "string uid = 3"],
      ActionState: [
        "bool found = 1",
        "common.ActionPhase phase = 2",
        "uint32 attempts = 3",
        "bool presumed = 4",
        "bool explained = 5"
      ],
      CheckActionsRequest: ["repeated common.ActionIdentifier action_ids = 1"],
      CheckActionsResponse: ["repeated flyterecorder.v1.ActionState states = 1"],
      OpenAction: ["common.ActionIdentifier action_id = 1", "string name = 2", "string uid = 3"],
      ListOpenActionsRequest: ["string source = 1", "common.ActionIdentifier after = 2"],
      ListOpenActionsResponse: ["repeated flyterecorder.v1.OpenAction actions = 1"]
    },
    services: { RecorderService: ["CheckActions", "ListOpenActions"] }
  },
  // Not on the wire: a `RecordActionEventsRequest` read as this has only some fields of each event decoded.
  "flyterecorder/v1/event_head.proto": {
    messages: {
      EventHead: [
        "common.ActionIdentifier id = 1",
        "uint32 attempt = 2",
        "common.ActionPhase phase = 3",
        "uint32 version = 4",
        "google.protobuf.Timestamp updated_time = 6",
        "optional workflow.ErrorInfo error_info = 8",
        "google.protobuf.Timestamp reported_time = 15"
      ],
      EventHeads: ["repeated flyterecorder.v1.EventHead events = 1"]
    }
  },
  "flyteidl2/workflow/internal_run_service.proto": {
    messages: {
      RecordActionRequest: [
        "workflow.ActionStatus status = 1001",
        "optional core.Literal output = 1002",
        "optional common.EnrichedIdentity principal = 1003",
        "optional string abort_reason = 1004",
        "workflow.ErrorInfo error_info = 1005",
        "flyterecorder.v1.Origin origin = 1006",
        "map<string,string> labels = 1007"
      ],
      RecordActionResponse: ["bool status_applied = 1001"],
      UpdateActionStatusRequest: ["workflow.ErrorInfo error_info = 1005", "flyterecorder.v1.Origin origin = 1006"],
      UpdateActionStatusResponse: ["bool row_verified = 1001"]
    }
  }
}
