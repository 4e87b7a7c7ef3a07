import textwrap

import pytest

from srr_core import SrrError, parameters, registry
from srr_core.plugins import Registry

GOOD = """
    from dataclasses import dataclass
    from srr_core import Prior, hookimpl

    @dataclass(frozen=True)
    class Mine(Prior):
        name = "mine"
        def terms(self, context): return []

    @dataclass(frozen=True)
    class Thief(Mine):
        name = "welsch"

    @dataclass(frozen=True)
    class Odd(Mine):
        name = "odd"
        table: dict

    @dataclass(frozen=True)
    class Unfinished(Prior):
        name = "unfinished"

    @hookimpl
    def srr_components(): return [Thief, Odd, Unfinished, int, Mine]
"""


def install(folder, name, source):
    (folder / f"{name}.py").write_text(textwrap.dedent(source))
    info = folder / f"{name}-1.2.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.2\n")
    (info / "entry_points.txt").write_text(f"[srr]\n{name} = {name}\n")


def test_faulty_plugins_are_named_and_stop_no_other(tmp_path, monkeypatch):
    install(tmp_path, "a_broken", "import no_such_module")
    install(tmp_path, "a_hookless", "")
    install(tmp_path, "b_mixed", GOOD)
    monkeypatch.syspath_prepend(tmp_path)
    found = Registry()
    found.load_entry_points()

    priors = found.classes("prior")
    assert found.origins[priors["mine"]] == ("b_mixed", "1.2")
    assert found.origins[priors["welsch"]][0] == "napari-srr"
    expected = [
        ("a_broken", "no_such_module"),
        ("a_hookless", "srr_components"),
        ("b_mixed", "'welsch' is taken by napari-srr"),
        ("b_mixed", "Odd.table"),
        ("b_mixed", "lacks terms"),
        ("b_mixed", "is not a Degradation"),
    ]
    for fault, (plugin, cause) in zip(found.faults, expected, strict=True):
        assert plugin in fault
        assert cause in fault
    with pytest.raises(SrrError, match="a_broken failed to load"):
        found.create("prior", "from_the_broken_one")


@pytest.mark.parametrize("kind", ["degradation", "prior", "solver", "source"])
def test_every_built_in_describes_itself(kind):
    assert not registry().faults
    assert registry().classes(kind)
    for cls in registry().classes(kind).values():
        assert cls.__dataclass_params__.frozen
        assert cls.__doc__.splitlines()[0].endswith(".")
        assert all(parameter.doc for parameter in parameters(cls))


def test_an_instance_is_checked_like_a_mapping():
    welsch = registry().lookup("prior", "welsch")
    with pytest.raises(SrrError, match="rounds must be at least 1"):
        registry().create("prior", welsch(rounds=0))
    with pytest.raises(SrrError, match="no solver named"):
        registry().create("solver", welsch())


def test_one_number_serves_both_axes():
    microscope = registry().create("degradation", {"name": "microscope", "pixel_size": 0.3})
    assert microscope.pixel_size == (0.3, 0.3)
