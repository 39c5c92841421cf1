"""Put the study's claims to a fair test, and measure leakage and shortcuts."""

from flowsieve.lab.params import Params
from flowsieve.lab.studies import each_seed
from flowsieve.lab.studies.audit import claims, diagnosis, leakage
from flowsieve.lab.studies.audit.cells import Cells
from flowsieve.lab.studies.means import describe_data
from flowsieve.lab.studies.parents import publish
from flowsieve.lab.tracking.runs import start_run


def run(params: Params) -> None:
    cells = Cells(params)
    parts = {
        "claims": (claims.plan, claims.sections),
        "diagnosis": (diagnosis.plan, diagnosis.sections),
        "shortcuts": (leakage.plan_shortcuts, leakage.shortcut_sections),
        "splits": (leakage.plan_splits, leakage.split_sections),
    }
    for part in params.audit.parts:
        parts[part][0](cells)

    with start_run("audit") as parent:
        parent.log(params=params.audit.model_dump())
        cells.run(parent)
        lead = next(iter(cells.distinct.values()))
        caption = f"{describe_data(lead)}; mlflow run . -e audit"
        spread = (
            " A figure after ± is half a 95 % interval over seeds."
            if len(lead) > 1
            else " With one seed, an interval is over test rows alone."
        )
        sections = [one for part in params.audit.parts for one in parts[part][1](cells, caption)]
        sections.append(each_seed.section(cells.distinct, params.registry.false_alarm_budget))
        publish(parent, "audit", sections, lead, spread)
