from dataclasses import dataclass

import weir


@dataclass
class Settings:
    columns: list[weir.ColumnName]


def initial(value: object) -> str:
    if not isinstance(value, str):
        raise weir.Error("the value is not text")
    return value[:1] + "***"


# Runs once for each table: it declares what will happen, and returns the function for each event.
@weir.bind(name="my-transform", description="Keeps the first character of each named column")
def bind(settings: Settings, plan: weir.Plan) -> weir.Apply:
    columns = plan.change(settings.columns, kind="text", hides=True)
    # `change` covers the row and its before image, and skips null and absent values.
    return lambda event: event.change(columns, initial)
