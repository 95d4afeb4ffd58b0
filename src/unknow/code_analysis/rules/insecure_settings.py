"""Detect security settings that are disabled through an attribute or a dict literal."""

import ast
import re
from collections.abc import Mapping

from unknow.code_analysis.domain.frames import Frame
from unknow.code_analysis.domain.taint import NONE, UNTAINTED, AbstractValue
from unknow.code_analysis.rules.file_system import is_world_writable_mode
from unknow.code_analysis.rules.taint_sinks import check_sink
from unknow.code_analysis.tables.algorithms import BROKEN_ALGORITHM_NAMES
from unknow.code_analysis.tables.hazards import SIZE

_DEPRECATED_TLS_VERSIONS = (
    "TLSVersion.TLSv1",
    "TLSVersion.TLSv1_1",
    "TLSVersion.SSLv3",
    "TLSVersion.MINIMUM_SUPPORTED",
)
_SAML_SIGNATURE_OPTION = re.compile(r"want_?(?:assertions|messages|response)_?signed", re.IGNORECASE)


def check_attribute_store(frame: Frame, node: ast.Attribute, value: AbstractValue) -> None:
    """Report an insecure value that is assigned to the attribute at node."""
    match node.attr:
        case "mimetype" | "content_type" if "html" not in value.text:
            frame.record_effect("non-html type", node)
        case "minimum_version" | "maximum_version" if value.dotted_name.endswith(_DEPRECATED_TLS_VERSIONS):
            frame.report_finding(node, "protocol", 326, "A broken version of TLS is allowed.")
        case "verify_mode" if value.dotted_name.endswith("CERT_NONE"):
            frame.report_finding(node, "certificate", 295, "The server's certificate is not checked.")
        case "ciphers" | "digests" if any(
            BROKEN_ALGORITHM_NAMES.search(name.text) for name in value.items or ()
        ):
            frame.report_finding(node, "algorithm", 327, "A broken algorithm is allowed.")
        case "prec" | "dps":
            check_sink(frame, node, SIZE, frame.refine_value(value), "a precision")
        case "MAX_IMAGE_PIXELS" if value == NONE:
            frame.report_finding(node, "expansion", 400, "The limit on an image's size is switched off.")
        case "mode" | "external_attr" if any(
            is_world_writable_mode(bits if node.attr == "mode" else bits >> 16)
            for bits in value.int_constants
        ):
            frame.report_finding(node, "permissions", 732, "The mode lets every user write it.")


def check_dict_settings(frame: Frame, node: ast.Dict, fields: Mapping[object, AbstractValue]) -> None:
    """Report a dict literal that grants public access or disables SAML signatures."""
    if fields.get("Effect", UNTAINTED).text == "Allow" and "Condition" not in fields:
        principal = fields.get("Principal", UNTAINTED)
        if (principal.get_field("AWS") or principal).text == "*":
            frame.report_finding(node, "permissions", 732, "The policy grants access to everyone.")
    if fields.get("type", UNTAINTED).text == "anyone" and fields.get("role", UNTAINTED).text == "writer":
        frame.report_finding(node, "permissions", 732, "Anyone may change the file.")
    signature_options = [
        value.constant for key, value in fields.items() if _SAML_SIGNATURE_OPTION.fullmatch(str(key))
    ]
    if signature_options and all(choice is False for choice in signature_options):
        frame.report_finding(node, "signature", 347, "SAML messages are accepted without a signature.")
