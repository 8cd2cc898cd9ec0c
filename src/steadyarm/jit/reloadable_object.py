"""A compiled object whose memory block serves many objects of the same structure."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyarm.core.compiled import Compiled
from steadyarm.jit.compiled_object import CompiledObject
from steadyarm.jit.layout import NUMBER_TYPES


class _StructureError(Exception):
    """An object does not fit the memory block."""


@dataclass
class _Binding:
    """The slots of one component, and what an object must have in common with it to fill them."""

    cls: type
    attribute_names: set[str]
    #: The compile-time constants, and the attributes that are None and thus have no slot.
    constants: dict[str, Any]
    #: Each number's name, whether it is a bool, its view of the memory and its slots.
    numbers: list[tuple[str, bool, Any, range]] = field(default_factory=list)
    #: Each array's name and current value, its view with an axis of lanes (None if it is
    #: borrowed), and the slot of its address.
    arrays: list[tuple[str, NDArray[Any], NDArray[Any] | None, int]] = field(default_factory=list)
    #: The index of each component's binding, or a list of those for a list of components.
    components: list[tuple[str, int | list[int]]] = field(default_factory=list)


class ReloadableObject[Root: Compiled](CompiledObject[Root]):
    """`reload` is about ten times as fast as creating another `CompiledObject`.

    Attributes:
        initial_state: `memory` as it was last loaded.
    """

    def __init__(self, root: Root) -> None:
        super().__init__(root)
        self.initial_state = self.memory.copy()
        self._bindings: list[_Binding] = []
        # The objects that `initial_state` was loaded from. They own its borrowed arrays.
        self._sources: list[Any] = [None] * len(self._objects)

    def reload(self, source: Root) -> bool:
        """Load the state of `source`, or return False if its structure differs from `root`'s.

        `source` is only read, and stays unbound. A component that the previous call loaded too is
        assumed to be unchanged.
        """
        if not self._bindings:
            indices = {id(instance): index for index, instance in enumerate(self._objects)}
            self._bindings = [self._bind(instance, indices) for instance in self._objects]
        self.memory[:] = self.initial_state
        try:
            sources = self._match_components(source)
            for binding, current, previous in zip(
                self._bindings, sources, self._sources, strict=True
            ):
                if current is not previous:
                    self._write_fields(binding, current)
        except _StructureError, AttributeError, TypeError:
            return False
        for table, block in self._originals:
            self._copy_for_lanes(table, block)
        self.initial_state[:], self._sources = self.memory, sources
        return True

    def _bind(self, instance: Compiled, indices: dict[int, int]) -> _Binding:
        layout, attributes = self._layouts[id(instance)], vars(instance)
        unset = {name: None for name, value in attributes.items() if value is None}
        binding = _Binding(type(instance), set(attributes), layout.constants | unset)
        for name, declared in layout.fields.items():
            value, slot = getattr(instance, name), self._offsets[id(instance)] + declared.slot
            if declared.kind in NUMBER_TYPES:
                view, slots = self._views[declared.kind], range(slot, slot + declared.lanes)
                binding.numbers.append((name, declared.kind == "bool", view, slots))
            elif declared.kind == "array":
                offset, view = self._array_offsets.get((id(instance), name)), None
                if offset is not None:
                    shape = (*value.shape, declared.lanes)
                    view = np.ndarray(shape, value.dtype, self.memory, 8 * offset)
                binding.arrays.append((name, value, view, slot))
            elif declared.kind == "components":
                binding.components.append((name, [indices[id(each)] for each in value]))
            else:
                binding.components.append((name, indices[id(value)]))
        return binding

    def _match_components(self, root: Root) -> list[Any]:
        """The object for each binding. Components must be shared exactly as in `self.root`."""
        sources: dict[int, Any] = {0: root}
        # Every component follows one of its owners.
        for index, binding in enumerate(self._bindings):
            for name, target in binding.components:
                value = getattr(sources[index], name)
                if isinstance(target, int):
                    is_matched = sources.setdefault(target, value) is value
                else:
                    is_matched = len(value) == len(target) and all(
                        sources.setdefault(item_index, item) is item
                        for item_index, item in zip(target, value, strict=True)
                    )
                if not is_matched:
                    raise _StructureError
        if len(set(map(id, sources.values()))) < len(sources):
            raise _StructureError
        return [sources[index] for index in range(len(sources))]

    def _write_fields(self, binding: _Binding, source: Any) -> None:
        if type(source) is not binding.cls or vars(source).keys() != binding.attribute_names:
            raise _StructureError
        for name, constant in binding.constants.items():
            value = getattr(source, name)
            if type(value) is not type(constant) or value != constant:
                raise _StructureError
        for name, is_bool, view, slots in binding.numbers:
            if (value := getattr(source, name)) is None:
                raise _StructureError
            for slot in slots:
                view[slot] = bool(value) if is_bool else value
        for name, expected, lanes, slot in binding.arrays:
            array = getattr(source, name)
            if array.shape != expected.shape or array.dtype != expected.dtype:
                raise _StructureError
            if lanes is not None:
                lanes[...] = array[..., None]
            elif array.flags.c_contiguous and array.flags.writeable == expected.flags.writeable:
                self.memory[slot] = array.ctypes.data
            else:
                raise _StructureError
