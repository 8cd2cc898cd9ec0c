"""Audit, simulate and run bandits that face bots, click fraud and poisoned feedback."""

lazy from steadyarm import arms, attacks, auction, bounds, policies
lazy from steadyarm.analysis.evaluation import OverlapWarning, PolicyEstimate, evaluate_policy
lazy from steadyarm.analysis.inspection import inspect_log
lazy from steadyarm.analysis.inspection_report import InspectionReport
lazy from steadyarm.arms import (
    Arms,
    Bernoulli,
    Beta,
    Contextual,
    Decaying,
    Empirical,
    Gaussian,
    Labelled,
    Linear,
    Logistic,
    Piecewise,
    Seasonal,
)
lazy from steadyarm.attacks import Attack, BotAttack, CorruptionAttack, Scene, TamperingAttack
lazy from steadyarm.auditing import AuditReport, AuditRow, audit
lazy from steadyarm.client import Client
lazy from steadyarm.core.compiled import Compiled, Flags, Floats, FloatTable, Ints, IntTable
lazy from steadyarm.core.errors import CompileError, InputError, ProtocolError, SteadyarmError
lazy from steadyarm.core.random import Stream
lazy from steadyarm.core.version import __version__ as __version__
lazy from steadyarm.inference.verdict import Verdict
lazy from steadyarm.live import Agent, Decision, Outcome
lazy from steadyarm.policies import ContextualPolicy, Estimator, Game, Policy, PolicyMaker, Receipt
lazy from steadyarm.report.writing import write_report
lazy from steadyarm.simulation import Result, simulate
lazy from steadyarm.simulation.contextual.reading import read_contextual_arms
lazy from steadyarm.simulation.external.policy import ExternalPolicy
lazy from steadyarm.simulation.sweeping import sweep
lazy from steadyarm.studies import StudyReport, run_study
lazy from steadyarm.studies.leaderboard import Leaderboard, leaderboard
lazy from steadyarm.tables import read_arms

__all__ = [
    "Agent",
    "Arms",
    "Attack",
    "AuditReport",
    "AuditRow",
    "Bernoulli",
    "Beta",
    "BotAttack",
    "Client",
    "CompileError",
    "Compiled",
    "Contextual",
    "ContextualPolicy",
    "CorruptionAttack",
    "Decaying",
    "Decision",
    "Empirical",
    "Estimator",
    "ExternalPolicy",
    "Flags",
    "FloatTable",
    "Floats",
    "Game",
    "Gaussian",
    "InputError",
    "InspectionReport",
    "IntTable",
    "Ints",
    "Labelled",
    "Leaderboard",
    "Linear",
    "Logistic",
    "Outcome",
    "OverlapWarning",
    "Piecewise",
    "Policy",
    "PolicyEstimate",
    "PolicyMaker",
    "ProtocolError",
    "Receipt",
    "Result",
    "Scene",
    "Seasonal",
    "SteadyarmError",
    "Stream",
    "StudyReport",
    "TamperingAttack",
    "Verdict",
    "arms",
    "attacks",
    "auction",
    "audit",
    "bounds",
    "evaluate_policy",
    "inspect_log",
    "leaderboard",
    "policies",
    "read_arms",
    "read_contextual_arms",
    "run_study",
    "simulate",
    "sweep",
    "write_report",
]
