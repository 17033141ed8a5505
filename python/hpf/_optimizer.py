"""The live optimizer's settings, rates and state, in Keras 3, Keras 2 and its legacy optimizers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from . import _live
from ._commands import InputError

# hpf's arrays in order: the setting that each needs, its list in Keras, and its legacy slot.
MOMENTS = [("", "_momentums", "m"), ("", "_velocities", "v")]
ARRAYS = {
    "sgd": [("momentum", "momentums", "momentum")],
    **dict.fromkeys(("adam", "adamw"), [*MOMENTS, ("amsgrad", "_velocity_hats", "vhat")]),
    "nadam": MOMENTS,
    "adamax": [("", "_m", "m"), ("", "_u", "v")],
    "rmsprop": [
        ("", "_velocities", "rms"),
        ("centered", "_average_gradients", "mg"),
        ("momentum", "_momentums", "momentum"),
    ],
    "adagrad": [("", "_accumulators", "accumulator")],
    "adadelta": [
        ("", "_accumulated_grads", "accum_grad"),
        ("", "_accumulated_delta_vars", "accum_var"),
    ],
}
UPDATING = (
    *("minimize", "compute_gradients", "apply", "apply_gradients", "update_step"),
    *("_backend_apply_gradients", "_backend_update_step", "_resource_apply_dense"),
    *("_clip_gradients", "_apply_weight_decay"),
)


def own_code(model: Any) -> Iterator[str]:
    optimizer = _live.optimizer(model)
    if not hasattr(optimizer, "apply_gradients"):
        yield f"the model's optimizer is a {type(optimizer).__name__}"
        return
    for each in (model.optimizer, optimizer):
        yield from _live.own_methods(each, UPDATING, "the optimizer")
    aggregator = getattr(optimizer, "gradient_aggregator", None)
    for code in filter(None, [*getattr(optimizer, "gradient_transformers", ()), aggregator]):
        if not _live.is_library_code(code):
            yield f"the optimizer passes the gradients through your own code{_live.source_of(code)}"
    for name, value in vars(optimizer).get("_hyper", {}).items():
        if name != "learning_rate" and _live.is_schedule(value):
            yield f"the optimizer's {name} is a function"


def is_keras_schedule(rate: Any) -> bool:
    code = (rate, type(rate).__call__)
    return hasattr(rate, "get_config") and all(map(_live.is_library_code, code))


def own_schedule(optimizer: Any) -> Any:
    """A function from the step to the rate, if the rate follows code that is not Keras's."""
    rate = _live.setting(optimizer, "learning_rate")
    if not _live.is_schedule(rate) or is_keras_schedule(rate):
        return None
    if not hasattr(rate, "get_config"):
        raise InputError(
            f"the learning rate is a function without a step{_live.source_of(rate)}, which hpf "
            "cannot follow; use a LearningRateSchedule or a callback"
        )
    return rate


def rates(model: Any, schedule: Any, first: int, count: int) -> Any:
    """All at once if the schedule's code gives the same that way, which takes far less time."""
    import numpy as np

    def rate_at(steps: Any) -> Any:
        kind = np.int64 if _live.is_keras_2(model) else np.int32
        return _live.to_array(schedule(_live.to_tensor(model, np.asarray(steps, kind)))).astype(
            np.float32
        )

    steps = np.arange(first, first + count)
    probes = np.unique(np.geomspace(1, count, 12).astype(int) - 1)
    try:
        table = rate_at(steps)
        if table.shape == steps.shape and np.allclose(
            table[probes], [rate_at(steps[at]) for at in probes], rtol=1e-5, atol=0
        ):
            return table
    except Exception:  # each backend has classes of its own
        pass
    table = np.full(count, rate_at(first).item(), np.float32)
    for at in range(1, count):
        try:
            table[at] = rate_at(steps[at]).item()
        except Exception:  # it ends here, as the training may
            table[at:] = np.nan
            break
    return table


def saved_form(model: Any, schedule: Any) -> dict[str, Any]:
    """As Keras would save it now. A schedule of the user's own becomes its current rate."""
    optimizer = _live.optimizer(model)
    kind: Any = next(base for base in type(optimizer).__mro__ if _live.is_library_code(base))
    rate, hidden = _live.setting(optimizer, "learning_rate"), {}
    own = _live.is_schedule(rate) and not is_keras_schedule(rate)
    if own and hasattr(optimizer, "_hyper"):
        hidden = {"_hyper": {**optimizer._hyper, "learning_rate": 0.0}}
    elif own:
        hidden = {"_learning_rate": _live.to_tensor(model, _live.to_array(0.0))}
    with _live.substituted(optimizer, **hidden):
        config = kind.get_config(optimizer)
    if schedule:
        config["learning_rate"] = float(rates(model, schedule, iterations(optimizer), 1)[0])
    return {"class_name": kind.__name__, "config": config}


def iterations(optimizer: Any) -> int:
    count = _live.setting(optimizer, "iterations")
    return 0 if count is None else int(_live.to_array(count))


def array_count(settings: Mapping[str, Any]) -> int:
    return sum(not needs or bool(settings.get(needs)) for needs, _, _ in ARRAYS[settings["name"]])


def is_built(optimizer: Any) -> bool:
    if hasattr(optimizer, "_hyper"):
        return bool(optimizer._slots)
    return bool(getattr(optimizer, "built", False) or getattr(optimizer, "_built", False))


def build(model: Any, variables: Sequence[Any]) -> None:
    """As Keras's first step would."""
    optimizer = _live.optimizer(model)
    if hasattr(optimizer, "_hyper"):
        optimizer._create_all_weights(variables)
    elif not is_built(optimizer):
        model.optimizer.build(variables)


def slots(optimizer: Any, settings: Mapping[str, Any], variable: Any) -> list[Any]:
    """The optimizer's variables for one of the model's, or none if it does not know that."""
    rows = [row for row in ARRAYS[settings["name"]] if not row[0] or settings.get(row[0])]
    if not is_built(optimizer):
        return []
    try:
        if hasattr(optimizer, "_hyper"):
            return [optimizer.get_slot(variable, slot) for _, _, slot in rows]
        places = getattr(optimizer, "_index_dict", None) or optimizer._trainable_variables_indices
        return [
            getattr(optimizer, name)[places[optimizer._var_key(variable)]] for _, name, _ in rows
        ]
    except (KeyError, IndexError):
        return []


def shares_state(optimizer: Any, settings: Mapping[str, Any]) -> bool:
    """Whether it keeps the arrays that these settings of hpf's do."""
    names = {base.__name__.lower() for base in type(optimizer).__mro__}
    if settings["name"] not in names:
        return False
    needs = [row[0] for row in ARRAYS[settings["name"]] if row[0]]
    return all(
        bool(settings.get(n)) == bool(_live.to_array(_live.setting(optimizer, n))) for n in needs
    )


def note_nadam_in_graph(
    model: Any, optimizer: Any, header: dict[str, Any], variables: Sequence[Any]
) -> None:
    """See nadam_variables in graph/recipe.h. Keras counts in Python, as it traces its step, and
    traces twice if that builds the optimizer."""
    if optimizer is None or header["optimizer"]["name"] != "nadam" or hasattr(optimizer, "_hyper"):
        return
    if not _live.is_keras_2(model) or not _live.steps_in_graphs(model):
        return
    used = set(map(id, variables))
    order = [id(each) for each in model.trainable_variables if id(each) in used]
    places = {key: place for place, key in enumerate(order)}
    untraced = is_built(optimizer) and model.train_function is None
    counter = optimizer._u_product_counter if untraced else len(order) + 1
    header["optimizer"].update(nadam_variables=len(order), nadam_counter=counter)
    for weight, variable in zip(header["weights"], variables):
        weight.setdefault("rules", {})["place"] = places.get(id(variable), 0)


def set_iterations(optimizer: Any, settings: Mapping[str, Any], steps: int) -> None:
    """Nadam also keeps the product of all its momenta, which hpf computes from the count."""
    import numpy as np

    optimizer.iterations.assign(steps)
    product = getattr(optimizer, "_u_product", getattr(optimizer, "_m_cache", None))
    if product is not None:
        counts = np.arange(1, min(steps, 10**6) + 1)
        momenta = settings["beta_1"] * (1 - 0.5 * 0.96 ** (counts * settings["schedule_decay"]))
        variables, counter = settings.get("nadam_variables", 0), settings.get("nadam_counter", 0)
        left_out = (counts + 1 >= counter) & (counts + 1 < counter + variables)
        product.assign(np.float32(np.prod(momenta ** (max(variables, 1) - left_out))))
        if hasattr(optimizer, "_u_product_counter"):
            optimizer._u_product_counter = counter or steps + 1
