import pytest
from hypothesis import given
from hypothesis import strategies as st

from core import InputError
from core.attacks import ATTACKS, parse_attack
from core.defenses import chain_spec, known_defenses, parse_defense


def test_defaults_are_the_papers():
    d3, cp, tucker = parse_defense("d3+cp+tucker")
    assert (d3.sparsity, d3.atoms, d3.patch, d3.diversity, d3.stride) == (4, 10_000, 16, 0.85, 4)
    assert (cp.rank, tucker.rank) == (60, 90)
    assert parse_defense("cp", (3, 32, 32))[0].rank == 8


def test_spelling_does_not_matter():
    assert parse_defense(" D3: Sparsity = 5 , atoms=1e+3, randomized=YES,") == parse_defense(
        "d3:sparsity=5,atoms=1000,randomized=true"
    )


@pytest.mark.parametrize(
    ("spec", "budget"),
    [
        ("pgd", ("linf", 4 / 255)),
        ("pgd:linf=0.031", ("linf", 7 / 255)),
        ("pgd:l2=3", ("l2", 3)),
        ("fgsm:relative=0.06", ("relative", 0.06)),
        ("fgsm:minimal=true", None),
        ("deepfool", None),
        ("cw", None),
    ],
)
def test_budgets(spec, budget):
    assert parse_attack(spec).budget == budget


@pytest.mark.parametrize(
    ("parse", "spec", "message"),
    [
        (parse_defense, "d4", "Choose from d3, cp, tucker"),
        (parse_defense, "d3+", "Unknown defense ''"),
        (parse_defense, "d3:kappa=4", "settings are sparsity, atoms"),
        (parse_defense, "d3:sparsity=11", "whole number from 1 to 10"),
        (parse_defense, "d3:sparsity=2.5", "whole number"),
        (parse_defense, "d3:sparsity", "whole number"),
        (parse_defense, "d3:diversity=nan", "from 0 to 0.95"),
        (parse_defense, "d3:atoms=10,000", "without commas"),
        (parse_defense, "d3:randomized=maybe", "true or false"),
        (parse_defense, "cp:rank=4,rank=5", "twice"),
        (parse_defense, "cp:solver=magic", "fast or tensorly"),
        (parse_attack, "pgd:linf=4", "such as 4/255, not '4'"),
        (parse_attack, "pgd:linf=0.003", "from 1/255 to 1"),
        (parse_attack, "pgd:linf=1/0", "from 1/255 to 1"),
        (parse_attack, "pgd:linf=0.1,l2=1", "one budget"),
        (parse_attack, "bim:minimal=true,l2=1", "one budget"),
        (parse_attack, "fgsm:target=3", "no setting 'target'"),
    ],
)
def test_errors_say_what_is_allowed(parse, spec, message):
    with pytest.raises(InputError, match=message):
        parse(spec)


@given(st.data())
def test_any_defense_survives_being_written_and_read(data):
    kind = data.draw(st.sampled_from(list(known_defenses().values())))
    values = {}
    for key, each in kind.parameters().items():
        numbers = st.integers if each.kind is int else st.floats
        options = each.choices or ((True, False) if each.kind is bool else ())
        values[key] = data.draw(
            st.sampled_from(options) if options else numbers(each.low, each.high)
        )
    settings = kind(**values)
    chain = (*parse_defense("jpeg"), settings)
    assert parse_defense(f"jpeg+{settings.spec}") == parse_defense(chain_spec(chain)) == chain


@given(st.sampled_from(["d3:", "cp:rank=", "pgd:linf=", ""]), st.text("d3atoms=,+:/.e-019 nf\0é"))
def test_nonsense_is_only_ever_an_input_error(start, rest):
    for parse in (parse_attack, parse_defense):
        try:
            assert parse(start + rest)
        except InputError:
            continue


@pytest.mark.parametrize("kind", [*ATTACKS.values(), *known_defenses().values()])
def test_every_stop_is_allowed_and_the_full_spec_ignores_defaults(kind):
    for declared in kind.parameters().values():
        assert all(map(declared.accepts, declared.stops))
    parse = (
        parse_attack
        if kind is ATTACKS.get(kind.name)
        else lambda spec, shape: parse_defense(f"none+{spec}", shape)[1]
    )
    assert parse(kind.create().spec, (1, 28, 28)) == kind.create()
