"""Resolution of the `target` and `targets` options."""

import pytest

from unknow import Target, UnknowError, scan


@pytest.mark.parametrize(
    "options",
    [{"target": Target(name="Mara Voss")}, {"target": 5}, {"targets": 5}, {"targets": [5]}],
    ids=str,
)
def test_value_of_wrong_type_is_rejected_by_option_name(tmp_path, options):
    with pytest.raises(UnknowError, match=f"^{next(iter(options))}: got"):
        scan(tmp_path, **options)
