from fundusbench.planning.plan import Plan


def plan_tables(plan: Plan) -> None:
    for name in plan.methods:
        plan.measure(name, {})
