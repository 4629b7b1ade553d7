"""Conductor's definitions, as far as they change how a run goes."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, structs

from stretto_model.limits import MAX_INT32, MAX_NAME_LENGTH
from stretto_model.policy import Policy, RetryLogic, TimeoutPolicy

Name = Annotated[str, Meta(min_length=1, max_length=MAX_NAME_LENGTH)]
Count = Annotated[int, Meta(ge=0, le=MAX_INT32)]

SIMPLE = "SIMPLE"
FORK_JOIN = "FORK_JOIN"
FORK_JOIN_DYNAMIC = "FORK_JOIN_DYNAMIC"
JOIN = "JOIN"

OPERATORS = frozenset({FORK_JOIN, FORK_JOIN_DYNAMIC, JOIN})

# Conductor runs these itself. Queueing one for workers would hang the run, so they are refused.
UNBUILT_TYPES = frozenset(
    """
    SWITCH DECISION DO_WHILE EXCLUSIVE_JOIN DYNAMIC SUB_WORKFLOW START_WORKFLOW TERMINATE
    SET_VARIABLE WAIT HUMAN NOOP HTTP INLINE LAMBDA JSON_JQ_TRANSFORM EVENT KAFKA_PUBLISH JDBC
    PULL_WORKFLOW_MESSAGES LLM_TEXT_COMPLETE LLM_CHAT_COMPLETE LLM_INDEX_TEXT LLM_SEARCH_INDEX
    LLM_GENERATE_EMBEDDINGS LLM_STORE_EMBEDDINGS LLM_GET_EMBEDDINGS LLM_SEARCH_EMBEDDINGS
    GENERATE_IMAGE GENERATE_AUDIO GENERATE_VIDEO GENERATE_PDF LIST_MCP_TOOLS CALL_MCP_TOOL AGENT
    GET_AGENT_CARD CANCEL_AGENT LIST_API_TOOLS PLAN_AND_COMPILE PLANNER_CONTEXT_FETCH
    """.split()  # noqa: SIM905
)


class TaskDef(Struct, rename="camel"):
    name: Name = ""
    retry_count: Count = 3
    retry_logic: RetryLogic = RetryLogic.FIXED
    retry_delay_seconds: Count = 60
    backoff_scale_factor: Count = 1
    max_retry_delay_seconds: Count = 0
    backoff_jitter_ms: Count = 0
    timeout_seconds: Count = 0
    poll_timeout_seconds: Count = 0
    response_timeout_seconds: Count = 3600
    total_timeout_seconds: Count = 0
    timeout_policy: TimeoutPolicy = TimeoutPolicy.TIME_OUT_WF
    input_template: dict[str, Any] = {}


class TaskNode(Struct, rename="camel"):
    """One entry of a task list. Nested lists stay raw here; the outline reads them."""

    name: Name = ""
    task_reference_name: Name = ""
    type: Name = SIMPLE
    input_parameters: dict[str, Any] = {}
    optional: bool = False
    permissive: bool = False
    start_delay: Count = 0
    retry_count: Count | None = None
    task_definition: dict[str, Any] | None = None
    fork_tasks: list[list[Any]] = []
    join_on: list[str] = []
    dynamic_fork_tasks_param: str = ""
    dynamic_fork_tasks_input_param_name: str = ""
    dynamic_fork_join_tasks_param: str = ""

    @property
    def task_type(self) -> str:
        """The queue of a worker's task."""
        return self.name if self.type == SIMPLE else self.type

    def policy(self, task_def: TaskDef) -> Policy:
        rules = structs.asdict(task_def)
        del rules["name"], rules["input_template"]
        if self.retry_count is not None:
            rules["retry_count"] = self.retry_count
        return Policy(
            **rules,
            start_delay=self.start_delay,
            optional=self.optional,
            permissive=self.permissive,
        )


class WorkflowDef(Struct, rename="camel"):
    name: Name = ""
    version: Count = 1
    tasks: list[Any] = []
    schema_version: Literal[2] = 2
    input_template: dict[str, Any] = {}
    output_parameters: dict[str, Any] = {}
    variables: dict[str, Any] = {}
    timeout_seconds: Count = 0
    timeout_policy: Literal["ALERT_ONLY", "TIME_OUT_WF"] = "ALERT_ONLY"
