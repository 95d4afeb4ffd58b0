"""Make a tool-using LLM agent forget, and show whether it did."""

lazy from unknow.agents.config import AgentConfig, Endpoint
lazy from unknow.agents.memory import Memory
lazy from unknow.core.errors import UnknowError
lazy from unknow.identity.target import Fact, Target
lazy from unknow.leaks.detector import Detector
lazy from unknow.workflows.audit.command import audit
lazy from unknow.workflows.audit.config import AuditConfig
lazy from unknow.workflows.audit.result import AuditResult
lazy from unknow.workflows.benchmarks.command import bench
lazy from unknow.workflows.benchmarks.config import BenchConfig
lazy from unknow.workflows.benchmarks.result import BenchResult
lazy from unknow.workflows.demo.command import demo
lazy from unknow.workflows.demo.config import DemoConfig
lazy from unknow.workflows.erasure.config import PurgeConfig, RecordConfig, ScanConfig
lazy from unknow.workflows.erasure.purge.command import purge
lazy from unknow.workflows.erasure.purge.result import PurgeResult
lazy from unknow.workflows.erasure.record.command import RecordResult, record
lazy from unknow.workflows.erasure.scan.command import scan
lazy from unknow.workflows.erasure.scan.result import ScanResult
lazy from unknow.workflows.evolution.config import EvolveConfig, WatchConfig
lazy from unknow.workflows.evolution.evolve_command import evolve
lazy from unknow.workflows.evolution.result import EvolveResult, WatchResult
lazy from unknow.workflows.evolution.watch_command import watch
lazy from unknow.workflows.guard.command import GuardResult, guard, guard_mcp
lazy from unknow.workflows.guard.config import GuardConfig, GuardMcpConfig
lazy from unknow.workflows.guard.library import Guard
lazy from unknow.workflows.harnesses.config import HarnessRunConfig, HarnessScoreConfig
lazy from unknow.workflows.harnesses.protocol import Correction, Harness
lazy from unknow.workflows.harnesses.result import HarnessResult
lazy from unknow.workflows.harnesses.run import harness_run
lazy from unknow.workflows.harnesses.score import harness_score
lazy from unknow.workflows.reasoning.attribute import attribute
lazy from unknow.workflows.reasoning.config import AttributeConfig, FarlConfig
lazy from unknow.workflows.reasoning.farl import farl
lazy from unknow.workflows.reasoning.result import AttributeResult, FarlResult
lazy from unknow.workflows.results import Result
lazy from unknow.workflows.unlearning.command import forget
lazy from unknow.workflows.unlearning.config import ForgetConfig
lazy from unknow.workflows.unlearning.result import Estimate, ForgetResult
lazy from unknow.workflows.vet.command import vet
lazy from unknow.workflows.vet.config import VetConfig
lazy from unknow.workflows.vet.result import VetResult

__all__ = [
    "AgentConfig",
    "AttributeConfig",
    "AttributeResult",
    "AuditConfig",
    "AuditResult",
    "BenchConfig",
    "BenchResult",
    "Correction",
    "DemoConfig",
    "Detector",
    "Endpoint",
    "Estimate",
    "EvolveConfig",
    "EvolveResult",
    "Fact",
    "FarlConfig",
    "FarlResult",
    "ForgetConfig",
    "ForgetResult",
    "Guard",
    "GuardConfig",
    "GuardMcpConfig",
    "GuardResult",
    "Harness",
    "HarnessResult",
    "HarnessRunConfig",
    "HarnessScoreConfig",
    "Memory",
    "PurgeConfig",
    "PurgeResult",
    "RecordConfig",
    "RecordResult",
    "Result",
    "ScanConfig",
    "ScanResult",
    "Target",
    "UnknowError",
    "VetConfig",
    "VetResult",
    "WatchConfig",
    "WatchResult",
    "attribute",
    "audit",
    "bench",
    "demo",
    "evolve",
    "farl",
    "forget",
    "guard",
    "guard_mcp",
    "harness_run",
    "harness_score",
    "purge",
    "record",
    "scan",
    "vet",
    "watch",
]
