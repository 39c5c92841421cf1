"""Tell from a file's first lines whether it is a connection log, and whose."""

import csv
import re
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from flowsieve.errors import FlowsieveError

ZEEK, SURICATA, NFDUMP, ARGUS, VPC, OWN = (
    "Zeek",
    "Suricata",
    "nfdump",
    "Argus",
    "AWS VPC",
    "flowsieve",
)
# A log has one name of each group.
_SIGNS = {
    ZEEK: ("idorigh", "idresph", "connstate origpkts history path stream"),
    SURICATA: ("eventtype", "timestamp"),
    NFDUMP: ("sa srcaddr src4addr src6addr", "ts firstseen first tfirst"),
    ARGUS: ("srcaddr", "dstaddr", "starttime"),
    VPC: ("srcaddr pktsrcaddr", "dstaddr pktdstaddr", "start"),
    OWN: ("start", "srcip", "dstip", "communityid"),
}
_VPC_FIELDS = (
    "version account-id interface-id srcaddr dstaddr srcport dstport protocol packets bytes "
    "start end action log-status"
)
# CloudWatch's export puts a time before each line.
_VPC_LINE = re.compile(r"(\S+ )?2 \S+ eni-\S+( \S+){11}")


class ConnectionLog(FlowsieveError):
    """A log of connections, where CICFlowMeter's features were expected."""


class Header(NamedTuple):
    tool: str
    # "objects" are JSON objects that span lines, and "aligned" columns are padded with spaces.
    form: Literal["delimited", "aligned", "json", "objects"]
    # The number of lines before the first record.
    n_lines: int = 0
    line: str = ""
    separator: str = ""

    @property
    def names(self) -> list[str]:
        cells = next(csv.reader([self.line], delimiter=self.separator))
        return self.line.split() if self.form == "aligned" else cells


def field_key(name: str) -> str:
    """What `id.orig_h`, `id_orig_h` and `ID.ORIG_H` share."""
    return re.sub("[^a-z0-9]", "", name.lower())


def tool_of(names: Iterable[str]) -> str | None:
    keys = set(map(field_key, names))
    fits = (tool for tool, groups in _SIGNS.items() if all(keys & {*g.split()} for g in groups))
    return next(fits, None)


def find_header(lines: Sequence[str]) -> Header | None:
    for number, line in enumerate(lines):
        if re.match(r'\s*(\[|\[?\s*\{\s*(".*)?)\s*$', line):
            tool = tool_of(re.findall(r'"([^"]{1,40})"\s*:', "".join(lines[number:])))
            is_one_line = line.lstrip()[0] == "{" and line.strip() != "{"
            return Header(tool, "json" if is_one_line else "objects") if tool else None
        if found := _VPC_LINE.fullmatch(line.strip()):
            return Header(VPC, "delimited", number, "time " * bool(found[1]) + _VPC_FIELDS, " ")
        line = re.sub(r'^"?#fields"?.', "", line)
        separator = max("\t,;|", key=line.count)
        separator = separator if separator in line else " "
        if tool := tool_of(line.split(separator)):
            is_aligned = separator == " " and "  " in line.strip()
            return Header(
                tool, "aligned" if is_aligned else "delimited", number + 1, line, separator
            )
    return None


def refuse_log(source: str, tool: str | None) -> None:
    if tool:
        raise ConnectionLog(
            f"{source}: is a connection log ({tool}). It has none of the CICFlowMeter features "
            "that a flow detector needs. Look for attacks in it with `flowsieve detect`, or list it "
            "with `flowsieve connections`."
        )
