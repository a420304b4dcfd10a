"""Fails if a folder of src/ imports from a later layer, or if two files import each other."""
import re
import sys
from pathlib import Path

LAYERS: list[str] = "support storage source index range block pool typed shared budget allocators".split()
DEFINITION: str = r"(?m)^pub\S* (?:const |unsafe )*(?:struct|enum|trait|type|fn|static|const) (\w+)"
# An import, or a path spelled out in the code. A re-export is no use of the item.
PATH: str = r"(?m)^\s*use ((?:crate|super|self)::[^;]*);|^(?!pub\S* use ).*?\b((?:crate|super)::[\w:]+)"

code: dict[Path, str] = {
    file: re.sub(r"//.*", "", file.read_text().split("#[cfg(test)]\nmod tests {")[0])
    for file in Path("src").rglob("*.rs")
    # It only arranges what the layers export.
    if file != Path("src/lib.rs")
}
# Items are found by name, which sees through re-exports.
homes: dict[str, list[Path]] = {}
for file, text in code.items():
    module = [] if file.stem in ("mod", "lib") else [file.stem]
    for name in re.findall(DEFINITION, text) + module:
        homes.setdefault(name, []).append(file)


def layer(file: Path) -> int:
    """Files at the top of src/ are in the first layer."""
    return LAYERS.index(file.parts[1]) if len(file.parts) > 2 else 0


def imports(file: Path) -> set[Path]:
    words = re.findall(r"\w+", str(re.findall(PATH, code[file])))
    named = {homes[word][0] for word in words if len(homes.get(word, [])) == 1}
    folders = re.findall(rf"\bcrate::({'|'.join(LAYERS)})\b", code[file])
    return (named | {Path("src", folder, "mod.rs") for folder in folders}) - {file}


uses: dict[Path, set[Path]] = {file: imports(file) for file in code}
faults: list[str] = []
for file, used in sorted(uses.items()):
    for other in sorted(used):
        if layer(other) > layer(file):
            faults.append(f"{file} imports from a later layer: {other}")
        elif file < other and file in uses[other]:
            faults.append(f"{file} and {other} import each other")
sys.exit("\n".join(faults) or None)
