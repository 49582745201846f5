"""Shapes and placements that set off the defects of the measured RTL."""

from collections.abc import Callable

from harness.npu.descriptor import Descriptor, Opcode
from harness.sim.tiling import STAGING_BYTES, depends_on_previous, pass_limit, skips_setup, slot_bytes

TILE_EXTENT_WRAP = 256


def hazards(descriptor: Descriptor, previous: Descriptor | None) -> list[str]:
    """The defects whose trigger a valid descriptor meets. `previous` is the last one run since reset.

    Addresses may be offsets in an aligned region. Every global pool is named, as it harms the next one,
    however much later. `weight-minus-128` and `macs-accumulate` depend on no shape and are never named.
    """
    return [name for name, triggered in _TRIGGERS.items() if triggered(descriptor, previous)]


def triggers(defect: str, descriptor: Descriptor, previous: Descriptor | None) -> bool:
    """Whether `hazards` names this defect."""
    return defect in _TRIGGERS and _TRIGGERS[defect](descriptor, previous)


def stale_store_words(layer: Descriptor) -> int | None:
    """How many words are really fetched for an unaligned position's first beat, if too few."""
    words = slot_bytes(layer) // 4
    return words % 8 if words >= 8 and words % 8 <= 1 else None


def _stores_unaligned(layer: Descriptor, _: Descriptor | None) -> bool:
    words = stale_store_words(layer)
    if words is None:
        return False
    # Alignment repeats every eight rows and columns.
    rows = [layer.output_base + y * layer.output_row_bytes for y in range(min(layer.oh, 8))]
    return any(-(row + x * layer.cout) % 8 > 4 * words for row in rows for x in range(min(layer.ow, 8)))


def _is_wide(layer: Descriptor, _: Descriptor | None) -> bool:
    return layer.oh % TILE_EXTENT_WRAP < layer.tile_h or layer.ow % TILE_EXTENT_WRAP < layer.tile_w


def positions_collide(layer: Descriptor, slot: int, limit: int) -> bool:
    """Whether two positions of a pass share staging bytes, with each given `slot` of them."""
    distances = (apart * slot % STAGING_BYTES for apart in range(1, min(layer.tile_h * layer.tile_w, limit)))
    return any(min(distance, STAGING_BYTES - distance) < layer.cout for distance in distances)


def _inherits_bad_setup(layer: Descriptor, previous: Descriptor | None) -> bool:
    slot = slot_bytes(previous if previous and skips_setup(layer, previous) else layer)
    return depends_on_previous(layer) and positions_collide(layer, slot, pass_limit(layer, previous))


def _has_long_row_gap(layer: Descriptor, _: Descriptor | None) -> bool:
    return layer.oh > 1 and layer.output_row_bytes - (layer.ow - 1) * layer.cout > STAGING_BYTES


_TRIGGERS: dict[str, Callable[[Descriptor, Descriptor | None], bool]] = {
    "stale-pool-sums": lambda layer, _: layer.opcode == Opcode.GLOBAL_AVERAGE_POOL,
    "stale-unaligned-store": _stores_unaligned,
    "wide-output": _is_wide,
    "pool-setup-from-previous": _inherits_bad_setup,
    "stale-row-gap": _has_long_row_gap,
}
