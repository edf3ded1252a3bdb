"""Seeded plans for job_faults.py. A plan is a list of bursts, whose faults overlap."""

from collections import namedtuple

Fault = namedtuple("Fault", "name arguments delay", defaults=[0])
LONG_EVERY = 30  # Bursts.


def short_plan(dice):
    """For two nodes and a database."""
    one, other = dice.sample([0, 1], 2)
    errors = dice.sample(["MemoryError", "OSError"], 2)
    bursts = [
        [
            Fault("kill_for_long", [one]),
            Fault("start_slowly", [other, 0.5], 1),
            Fault("raise_in_a_trial", ["right", errors[0]]),
        ],
        [Fault("kill_with_a_journal", [other]), Fault("freeze", [one, 0.5])],
        [
            Fault("ban", [one, 1]),
            Fault("fill_the_disk", [other, 0.5]),
            Fault("raise_in_a_trial", ["default", errors[1]]),
        ],
    ]
    return dice.sample(bursts, len(bursts))


def long_plan(dice, count, nodes, has_database):
    bursts = []
    while sum(map(len, bursts)) < count:
        is_long = len(bursts) % LONG_EVERY == LONG_EVERY // 2
        bursts.append(_burst(dice, nodes, has_database, is_long))
    return bursts


def _burst(dice, nodes, has_database, is_long):
    """It has at most one fault for each daemon, each disk, the database, the trials and the ban."""

    def fault(name, *arguments):
        return Fault(name, list(arguments), round(dice.uniform(0, 0.5), 2))

    def seconds():
        return round(dice.uniform(0, 1), 2)

    brief = ["kill", "kill", "freeze", "freeze", "start_slowly", "restart"]
    faults = {node: fault(dice.choice(brief), node, seconds()) for node in range(nodes)}
    faults |= {f"disk {node}": fault("fill_the_disk", node, seconds()) for node in range(nodes)}
    if has_database:
        faults["database"] = fault("crash_the_database", seconds())
    variant = dice.choice(["default", "left", "right", "right"])
    faults["trial"] = fault("raise_in_a_trial", variant, dice.choice(["MemoryError", "OSError"]))
    faults["ban"] = fault("ban", dice.randrange(nodes), seconds())
    odds = {"ban": 0.25, "disk 0": 0.4, "disk 1": 0.4}
    faults = {part: f for part, f in faults.items() if dice.random() < odds.get(part, 0.8)}

    node = dice.randrange(nodes)
    if is_long:
        name = dice.choice(["kill_for_long", "freeze_for_long", *["database"] * has_database])
        if name == "database":
            faults["database"] = fault("crash_the_database_for_long")
        else:
            faults[node] = fault(name, node)
    elif "database" in faults and dice.random() < 0.1:
        del faults["database"]
        faults[node] = fault("kill_with_a_journal", node)
    return list(faults.values())
