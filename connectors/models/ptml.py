"""Reads PTML, ProM's format for process trees. It has no probabilities, so all are even."""

from collections import defaultdict
from pathlib import Path

from ...models.errors import InputError
from ...models.stochastic.tree import Operator, StochasticTree
from .trees import check_depth
from .xml_tree import Element, by_id, read_xml

_OPERATORS: dict[str, Operator] = {
    "manualTask": "leaf",
    "automaticTask": "leaf",
    "sequence": "sequence",
    "xor": "choice",
    "def": "choice",  # a deferred choice differs only in who makes it
    "and": "parallel",
    "xorLoop": "loop",
    "defLoop": "loop",
}


def read_ptml(path: Path) -> StochasticTree:
    top = read_xml(path, "ptml").first("processTree")
    if top is None:
        raise InputError(f"{path.name}: there is no <processTree> in it")
    unused = by_id([child for child in top.children if child.tag != "parentsNode" and "id" in child.attributes])
    links: defaultdict[str, list[Element]] = defaultdict(list)
    for link in top.all("parentsNode"):
        links[link.required("sourceId")].append(link)

    def build(name: str, where: str, depth: int) -> StochasticTree:
        check_depth(depth, where)
        # Taking each node once rules out cycles, and shared subtrees that would expand without limit.
        if (node := unused.pop(name, None)) is None:
            raise InputError(f'{where}: the node "{name}" does not exist, or has a parent already')
        return _node(node, [build(link.required("targetId"), link.where, depth + 1) for link in links.pop(name, [])])

    tree = build(top.required("root"), top.where, 1)
    for link, *_ in links.values():
        raise InputError(f'{link.where}: the node "{link.required("sourceId")}" is not below the root')
    return tree


def _node(node: Element, children: list[StochasticTree]) -> StochasticTree:
    match _OPERATORS.get(node.tag), children:
        case None, _:
            raise InputError(f"{node.where}: <{node.tag}> is not supported: use sequence, xor, and or xorLoop")
        case "leaf", []:
            return StochasticTree("leaf", label=node.required("name") if node.tag == "manualTask" else None)
        case "loop", [body, redo]:
            return StochasticTree("loop", (body, redo))
        case "loop", [body, redo, leave]:
            loop = StochasticTree("loop", (body, redo))
            return loop if leave == StochasticTree("leaf") else StochasticTree("sequence", (loop, leave))
        case ("sequence" | "choice" | "parallel") as operator, [first, *others]:
            return StochasticTree(operator, tuple(children)) if others else first
        case _:
            raise InputError(f"{node.where}: <{node.tag}> cannot have {len(children)} children")
