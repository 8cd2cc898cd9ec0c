"""An object copied into one memory block, on which machine code operates."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from steadyarm.core.compiled import Compiled, Ints
from steadyarm.core.vectors import HALF_BLOCK_SIZE
from steadyarm.jit.entry import get_entry_address, get_entry_point
from steadyarm.jit.layout import (
    CACHE_LINE_SLOTS,
    NUMBER_TYPES,
    Field,
    Layout,
    add_checks,
    convert_array,
    convert_number,
    get_lane_count,
    get_layout,
    get_signature,
    needs_checks,
)

# Prevents false sharing between the state of different threads.
_PADDING_SLOTS = 16


class CompiledObject[Root: Compiled]:
    """Runs the methods of `root` as machine code.

    The state of `root` and its components moves into `memory`. Their arrays become views of it, so
    Python sees changes immediately; their numbers are stale until `sync` is called. Read-only and
    external arrays are not copied. After changing a number or replacing an array from Python,
    create a new `CompiledObject`. A component that is reachable by two paths stays shared, but an
    array does not. Python sees the first lane of a vectorized object.

    Args:
        checked: compile built-in classes with runtime checks too, as users' classes are.
    """

    memory: Ints

    def __init__(self, root: Root, *, checked: bool = False) -> None:
        self.root, self._checked = root, checked
        self._layouts: dict[int, Layout] = {}
        self._offsets: dict[int, int] = {}
        self._objects: list[Compiled] = []
        self._array_offsets: dict[tuple[int, str], int] = {}
        self._borrowed: list[np.ndarray[Any, Any]] = []
        # For each lanewise list: its table, and the slots that its component fills, recursively.
        self._originals: list[tuple[int, slice]] = []
        self._address_slots: list[int] = []
        self._slots = 0
        self._reserve(root)
        padded = np.zeros(self._slots + 2 * _PADDING_SLOTS + CACHE_LINE_SLOTS, dtype=np.int64)
        start = _PADDING_SLOTS + -padded.ctypes.data // 8 % CACHE_LINE_SLOTS
        self.memory = padded[start : start + self._slots]
        self._address = self.memory.ctypes.data
        self._views: dict[str, Any] = {
            kind: self.memory.view(dtype).data for kind, dtype in NUMBER_TYPES.items()
        }
        for instance in self._objects:
            offset = self._offsets[id(instance)]
            for name, field in self._layouts[id(instance)].fields.items():
                if field.kind in NUMBER_TYPES:
                    number = convert_number(instance, name, field.kind)
                    for lane in range(field.lanes):
                        self._views[field.kind][offset + field.slot + lane] = number
                else:
                    self._link(instance, name, field, offset + field.slot)
        for table, block in self._originals:
            self._copy_for_lanes(table, block)

    def get_method(self, name: str, *, release_gil: bool = False) -> Callable[..., Any]:
        """The compiled form of one of `root`'s methods.

        It takes positional numbers and C-ordered arrays of exactly the annotated types. Release
        the GIL for long calls only: reacquiring it is slow while other threads run.
        """
        signature = get_signature(getattr(type(self.root), name))
        compiled = get_entry_point(self._get_entry_layout(self.root), name, signature, release_gil)
        method = partial(compiled.entry_point, self._address)
        method.__dict__["owner"] = self  # The memory must outlive the method.
        return method

    def sync(self) -> Root:
        """`root`, with every number brought up to date."""
        for instance in self._objects:
            for name, field in self._layouts[id(instance)].fields.items():
                if field.kind in NUMBER_TYPES:
                    value = self._views[field.kind][self._offsets[id(instance)] + field.slot]
                    setattr(instance, name, bool(value) if field.kind == "bool" else value)
        return self.root

    @contextmanager
    def roll_back(self) -> Iterator[None]:
        """On exit, restore `root`, except for its external arrays."""
        saved = self.memory.copy()
        try:
            yield
        finally:
            self.memory[:] = saved

    preserve_fields = roll_back

    def _get_entry_layout(self, instance: Compiled) -> Layout:
        layout = self._layouts[id(instance)]
        return add_checks(layout) if self._checked or needs_checks(layout) else layout

    def _reserve(self, instance: Compiled) -> None:
        if id(instance) in self._offsets:
            return
        layout = get_layout(instance, self._layouts)
        self._objects.append(instance)
        aligned = get_lane_count(instance) > 1
        self._offsets[id(instance)] = self._allocate(layout.slots, aligned)
        for name, field in layout.fields.items():
            if field.kind in ("component", "virtual"):
                self._reserve(getattr(instance, name))
            elif field.kind == "components":
                components = getattr(instance, name)
                table = self._allocate(1 + len(components) * field.lanes, aligned)
                self._array_offsets[id(instance), name], start = table, self._slots
                for component in components:
                    self._reserve(component)
                if field.lanes > 1:
                    self._originals.append((table, slice(start, self._slots)))
                    self._allocate((field.lanes - 1) * (self._slots - start), aligned=False)
            elif field.kind == "array":
                array = convert_array(instance, name, field)
                setattr(instance, name, array)
                if array.flags.writeable and not instance.has_external_arrays:
                    slots = -(-array.nbytes // 8) * field.lanes
                    # A vector that straddles two cache lines is slow to store and load again.
                    is_aligned = aligned or array.shape[-1] % HALF_BLOCK_SIZE == 0
                    self._array_offsets[id(instance), name] = self._allocate(slots, is_aligned)

    def _allocate(self, slots: int, aligned: bool) -> int:
        start = self._slots + (-self._slots % CACHE_LINE_SLOTS if aligned else 0)
        self._slots = start + slots
        return start

    def _link(self, instance: Compiled, name: str, field: Field, slot: int) -> None:
        value = getattr(instance, name)
        if field.kind == "array":
            words = [self._move_array(instance, name, value, field.lanes), *value.shape]
        elif field.kind == "components":
            table = self._array_offsets[id(instance), name]
            self.memory[table] = len(value) * field.lanes
            for index, component in enumerate(value, table + 1):
                self.memory[index] = self._get_address(component)
                self._address_slots.append(index)
            words = [self._address + 8 * table]
        else:
            words = [self._get_address(value)]
        if field.kind == "virtual":
            layout = self._get_entry_layout(value)
            words += [get_entry_address(layout, *method) for method in field.detail.methods]
        for index, word in enumerate(words, slot):
            self._views["int"][index] = word
        self._address_slots.append(slot)

    def _copy_for_lanes(self, table: int, block: slice) -> None:
        """Repeat a block of slots, and point each copy's addresses within it at that copy."""
        lanes, size = self.memory[table], block.stop - block.start
        slots = np.array(self._address_slots)
        ends = np.stack([slots, (self.memory[slots] - self._address) // 8]) - block.start
        inner = ends[0, ((ends >= 0) & (ends < size)).all(axis=0)]
        shifts = 8 * size * np.arange(lanes)
        copies = self.memory[block.start : block.start + lanes * size].reshape(lanes, size)
        copies[1:] = copies[0]
        copies[:, inner] += shifts[:, None]
        self.memory[table + 1 : table + 1 + lanes] = self.memory[table + 1] + shifts

    def _get_address(self, instance: Compiled) -> int:
        return int(self._address + 8 * self._offsets[id(instance)])

    def _move_array(
        self, instance: Compiled, name: str, array: np.ndarray[Any, Any], lanes: int
    ) -> int:
        offset = self._array_offsets.get((id(instance), name))
        if offset is None:
            self._borrowed.append(array)
            return int(array.ctypes.data)
        view = np.ndarray((*array.shape, lanes), array.dtype, self.memory, 8 * offset)
        view[...] = array[..., None]
        setattr(instance, name, view[..., 0])
        return int(self._address + 8 * offset)
