"""A graph in Graphviz's DOT language."""

import collections
import itertools
import linecache
import math
import os
import textwrap
from collections.abc import Hashable, Iterable, Sequence
from typing import TypeVar

import graphviz

from unified.graph.ir import Graph, Node, Value, describe_attributes, describe_constant

T = TypeVar("T")

# A drawing with more boxes than this is folded: the ops of one line of the program share a box.
MOST_BOXES = 80
_MOST_ENDS, _MOST_KINDS_SHOWN, _LONGEST_LINE = 12, 4, 60
_FORWARD = {"fillcolor": "#e3eefa", "color": "#35618f"}
_BACKWARD = {"fillcolor": "#fdeadb", "color": "#b25a14"}
_NAMED = {"fillcolor": "#e2f4df", "color": "#3c7a32"}
_END = {"shape": "ellipse", "style": "filled", "fillcolor": "#f0f0f0"}


def _label(lines: Iterable[str]) -> str:
    """A label that shows each line as it is. DOT gives meaning to `\\`, `&name;` and `<...>`."""
    printable = ("".join(c if c.isprintable() else ascii(c)[1:-1] for c in line) for line in lines)
    short = (
        x if len(x) <= 2 * _LONGEST_LINE else f"{x[: 2 * _LONGEST_LINE]}..." for x in printable
    )
    escaped = (line.replace("\\", "\\\\").replace("&", "&amp;") for line in short)
    label: str = graphviz.nohtml("\\n".join(escaped))
    return label


def _chunks(items: Sequence[T], most: int) -> list[Sequence[T]]:
    size = max(math.ceil(len(items) / most), 1)
    return [items[i : i + size] for i in range(0, len(items), size)]


def _is_hidden(node: Node) -> bool:
    """Whether it only passes values on, as does the cast after an operator on Python scalars."""
    if node.op_type == "Cast" and node.attrs["weak"]:
        (x,), (y,) = node.inputs, node.outputs
        return x.constant is None and x.spec.dtype == y.spec.dtype
    return node.op_type in ("Identity", "IdentityN")


def _box_count(graph: Graph) -> int:
    shown = [node for node in graph.nodes if not _is_hidden(node)]
    return len(shown) + sum(_box_count(inner) for node in shown for inner in node.subgraphs())


def _specs(values: Sequence[Value]) -> list[str]:
    runs = [(spec, len([*run])) for spec, run in itertools.groupby(str(x.spec) for x in values)]
    specs = [f"{count} x {spec}" if count > 1 else spec for spec, count in runs]
    return textwrap.wrap(", ".join(specs), _LONGEST_LINE, max_lines=2, placeholder=" ...")


def _folded(nodes: Sequence[Node], room: int) -> list[list[Node]]:
    """The nodes in at most `room` groups. Loops, branches and names stand alone if they can."""
    by_line: dict[Hashable, list[Node]] = collections.defaultdict(list)
    for node in nodes:
        alone = node.named_subgraphs() or node.op_type == "Named"
        by_line[node if alone else node.line].append(node)
    return [[*itertools.chain(*chunk)] for chunk in _chunks([*by_line.values()], room)]


def _summary(nodes: Sequence[Node]) -> list[str]:
    counts = collections.Counter(node.op_type for node in nodes).most_common()
    kinds = [f"{count} {name}" for name, count in counts[:_MOST_KINDS_SHOWN]]
    if len(counts) > len(kinds):
        kinds.append("...")
    lines = [", ".join(kinds), *_specs(nodes[-1].outputs)]
    if origin := nodes[0].origin:
        source = linecache.getline(origin.filename, origin.line).strip()
        place = os.path.basename(origin.place)
        lines.insert(0, source[:_LONGEST_LINE] or place)
    return [f"{len(nodes)} ops", *lines]


def _description(node: Node) -> list[str]:
    if node.op_type == "Named":
        return [node.attrs["name"], *_specs(node.outputs)]
    constants = [describe_constant(x) for x in node.inputs if x.constant is not None]
    operands = ["_" if x.constant is None else describe_constant(x) for x in node.inputs]
    title = f"{node.op_type}({', '.join(operands)})" if constants else node.op_type
    return [title, *describe_attributes(node), *_specs(node.outputs)]


class _Drawing:
    def __init__(self, dot: graphviz.Digraph) -> None:
        self._dot = dot
        self._names = (f"n{number}" for number in itertools.count())
        self._edges: set[tuple[str, str]] = set()
        #: What to call a value, where there is more to say than its position.
        self.titles: dict[Value, str] = {}

    def _box(self, on: graphviz.Digraph, lines: Iterable[str], **style: str) -> str:
        on.node(name := next(self._names), _label(lines), **style)
        return name

    def _arrow(self, tail: str | None, head: str, **style: str) -> None:
        if tail not in (None, head) and (tail, head) not in self._edges:
            self._edges.add((tail, head))
            self._dot.edge(tail, head, **style)

    def _ends(self, on: graphviz.Digraph, role: str, values: Sequence[Value]) -> list[str]:
        """The box of each parameter or output. Many share."""
        boxes = []
        for places in _chunks(range(len(values)), _MOST_ENDS if len(values) <= _MOST_ENDS else 2):
            first, last, own = places[0], places[-1], [values[i] for i in places]
            title = f"{role} {first}" if first == last else f"{role}s {first} to {last}"
            if role == "parameter" and all(x in self.titles for x in own):
                title = " to ".join(dict.fromkeys([self.titles[own[0]], self.titles[own[-1]]]))
            boxes += [self._box(on, [title, *_specs(own)], **_END)] * len(own)
        return boxes

    def draw(
        self, on: graphviz.Digraph, graph: Graph, room: int, *, backward: bool = False
    ) -> list[str]:
        """Draw a graph in about `room` boxes, and give those of its parameters and outputs."""
        parameters = self._ends(on, "parameter", graph.parameters)
        makers = dict(zip(graph.parameters, parameters, strict=True))
        for node in filter(_is_hidden, graph.nodes):
            pairs = zip(node.outputs, node.inputs, strict=True)
            self.titles.update({y: self.titles[x] for y, x in pairs if x in self.titles})
        shown = [node for node in graph.nodes if not _is_hidden(node)]
        whole = _box_count(graph) <= room
        groups = [[node] for node in shown] if whole else _folded(shown, room)
        nested = sum(len(group[0].named_subgraphs()) for group in groups if len(group) == 1)
        inner_room = room if whole else (room - len(groups)) // max(nested, 1)
        boxes = {
            node: box
            for group in groups
            for box in [self._group(on, group, inner_room, backward=backward)]
            for node in group
        }
        for node in graph.nodes:
            if node not in boxes:
                pairs = zip(node.outputs, node.inputs, strict=True)
                makers.update({y: makers[x] for y, x in pairs if x in makers})
                continue
            colour = (_BACKWARD if backward or node.gradient_of else _FORWARD)["color"]
            for value in node.inputs:
                self._arrow(makers.get(value), boxes[node], color=colour)
            makers.update(dict.fromkeys(node.outputs, boxes[node]))
        outputs = self._ends(on, "output", graph.outputs)
        for value, box in zip(graph.outputs, outputs, strict=True):
            self._arrow(makers.get(value), box)
        return parameters + outputs

    def _name_parameters(self, node: Node, inner: Graph) -> None:
        """Call those of a branch or a loop's body after the operands that they come from."""
        if node.op_type not in ("Cond", "Scan", "While"):
            return
        carried = len(node.outputs) if node.op_type == "While" else node.attrs.get("carried", 0)
        operands = node.inputs[1:] if node.op_type == "Cond" else node.inputs
        for i, (value, operand) in enumerate(zip(inner.parameters, operands, strict=True)):
            title = self.titles.get(operand)
            if i < carried:
                self.titles[value] = f"carry {i}" + (f", from {title}" if title else "")
            elif i < carried + node.attrs.get("scanned", 0):
                self.titles[value] = f"a row of {title or f'operand {i}'}"
            elif title:
                self.titles[value] = title

    def _group(
        self, on: graphviz.Digraph, nodes: Sequence[Node], room: int, *, backward: bool
    ) -> str:
        node = nodes[0]
        backward = backward or bool(node.gradient_of)
        forward_style = _NAMED if node.op_type == "Named" else _FORWARD
        style = _BACKWARD if backward else forward_style
        if len(nodes) > 1:
            return self._box(
                on, _summary(nodes), shape="box3d", style="filled", margin="0.15", **style
            )
        box = self._box(on, _description(node), **style)
        for role, inner in node.named_subgraphs().items() if room > 0 else ():
            self._name_parameters(node, inner)
            with on.subgraph(name=(frame := f"cluster_{next(self._names)}")) as cluster:
                cluster.attr(
                    label=_label([f"{role} of {node.op_type}"]),
                    style="dashed",
                    color=style["color"],
                )
                ends = self.draw(cluster, inner, room, backward=backward)
            for end in ends[:1]:
                self._arrow(box, end, lhead=frame, style="dashed", color=style["color"], minlen="2")
        return box


def to_dot(graph: Graph, names: Sequence[str] = (), *, fold: bool = True) -> str:
    """DOT text with a box for each node and an arrow for each use of a value.

    `names` are those of the first parameters.
    """
    font = {"fontname": "Helvetica", "fontsize": "11"}
    dot = graphviz.Digraph(
        graph_attr={"label": _label([graph.name]), "labelloc": "t", "compound": "true"}
        | {"ranksep": "0.3", **font},
        node_attr={"shape": "box", "style": "rounded,filled", "margin": "0.1,0.04", **font},
        edge_attr={"arrowsize": "0.7"},
    )
    drawing = _Drawing(dot)
    drawing.titles.update(zip(graph.parameters, names, strict=False))
    drawing.draw(dot, graph, MOST_BOXES if fold else _box_count(graph))
    return str(dot.source)
