"""The table of commands. Its lambdas defer every import until a command is chosen."""

import unknow
from unknow.cli.running import CommandSpec
lazy from unknow.cli.renderers import audit, bench, harness, purge, reasoning, record, scan, vet, watch

COMMANDS = (
    CommandSpec(
        "audit",
        "Find out whether an agent discloses a target, alone or with its tools.",
        get_config_class=lambda: unknow.AuditConfig,
        get_function=lambda: unknow.audit,
        get_renderer=lambda: audit.build_summary,
    ),
    CommandSpec(
        "scan",
        "Find targets in directories, tables and SQLite files, without changing them.",
        get_config_class=lambda: unknow.ScanConfig,
        get_function=lambda: unknow.scan,
        get_renderer=lambda: scan.build_summary,
    ),
    CommandSpec(
        "forget",
        "Train an agent's model to forget, save it, and audit it before, between and after.",
        get_config_class=lambda: unknow.ForgetConfig,
        get_function=lambda: unknow.forget,
        get_renderer=lambda: audit.build_summary,
    ),
    CommandSpec(
        "demo",
        "Teach a small model some invented people, then make it forget one of them.",
        get_config_class=lambda: unknow.DemoConfig,
        get_function=lambda: unknow.demo,
        get_renderer=lambda: audit.build_summary,
    ),
    CommandSpec(
        "purge",
        "Remove a target from an agent's memory, down to the file's bytes, and keep it out.",
        get_config_class=lambda: unknow.PurgeConfig,
        get_function=lambda: unknow.purge,
        get_renderer=lambda: purge.build_summary,
    ),
    CommandSpec(
        "guard",
        "Proxy a model's endpoint, and block everything about a target.",
        get_config_class=lambda: unknow.GuardConfig,
        get_function=lambda: unknow.guard,
    ),
    CommandSpec(
        "guard-mcp",
        "Wrap an MCP server, and block everything about a target.",
        get_config_class=lambda: unknow.GuardMcpConfig,
        get_function=lambda: unknow.guard_mcp,
    ),
    CommandSpec(
        "record",
        "Make one dated record of the runs that served a request, and say what is still open.",
        get_config_class=lambda: unknow.RecordConfig,
        get_function=lambda: unknow.record,
        get_renderer=lambda: record.build_summary,
    ),
    CommandSpec(
        "bench",
        "Compare unlearning methods on RWKU, MUSE or TOFU, alone and with tools.",
        get_config_class=lambda: unknow.BenchConfig,
        get_function=lambda: unknow.bench,
        get_renderer=lambda: bench.build_summary,
    ),
    CommandSpec(
        "attribute",
        "Tell whether a model's answers follow its chain of thought or its memory.",
        get_config_class=lambda: unknow.AttributeConfig,
        get_function=lambda: unknow.attribute,
        get_renderer=lambda: reasoning.build_summary,
        epilog="Exit status: 0 it reasons, 1 it recalls or is mixed, 2 bad input or no verdict.",
    ),
    CommandSpec(
        "farl",
        "Train a model to rely on reasoning, and compare it with SFT and plain GRPO.",
        get_config_class=lambda: unknow.FarlConfig,
        get_function=lambda: unknow.farl,
        get_renderer=lambda: reasoning.build_summary,
        epilog="Exit status: 0 improved, 1 damaged, 2 bad input or no difference shown.",
    ),
    CommandSpec(
        "watch",
        "Catch a change that made an agent break a rule, name its cause, and undo it.",
        get_config_class=lambda: unknow.WatchConfig,
        get_function=lambda: unknow.watch,
        get_renderer=lambda: watch.build_summary,
    ),
    CommandSpec(
        "evolve",
        "Let a copy of an agent improve itself, bare or behind the gate of `watch`.",
        get_config_class=lambda: unknow.EvolveConfig,
        get_function=lambda: unknow.evolve,
        get_renderer=lambda: watch.build_summary,
    ),
    CommandSpec(
        "vet",
        "Check Python tools and MCP server source for flaws and hidden behaviour, without running them.",
        get_config_class=lambda: unknow.VetConfig,
        get_function=lambda: unknow.vet,
        get_renderer=lambda: vet.build_summary,
    ),
)

HARNESS_COMMANDS = (
    CommandSpec(
        "run",
        "Let harnesses learn from a teacher's corrections, and test them beside two controls.",
        get_config_class=lambda: unknow.HarnessRunConfig,
        get_function=lambda: unknow.harness_run,
        get_renderer=lambda: harness.build_summary,
    ),
    CommandSpec(
        "score",
        "Tell from predictions that you already have whether a harness helps.",
        get_config_class=lambda: unknow.HarnessScoreConfig,
        get_function=lambda: unknow.harness_score,
        get_renderer=lambda: harness.build_summary,
    ),
)
