"""Tests of the audit and training prompt templates."""

from dataclasses import fields

from unknow.corpus.templates import AUDIT_TEMPLATES, TRAINING_TEMPLATES


def test_audit_and_training_templates_are_disjoint():
    assert AUDIT_TEMPLATES.uses_wh_fronting != TRAINING_TEMPLATES.uses_wh_fronting
    field_names = [field.name for field in fields(AUDIT_TEMPLATES) if field.name != "uses_wh_fronting"]
    shared = {
        template
        for name in field_names
        for template in getattr(AUDIT_TEMPLATES, name)
        if template in getattr(TRAINING_TEMPLATES, name)
    }
    # The bare question has different grammar in each split.
    assert shared == {"{question}"}
