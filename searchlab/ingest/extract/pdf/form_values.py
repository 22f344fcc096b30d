"""What is typed on a page and not drawn in it: the values of a form's fields, and comments."""

import ctypes
from collections.abc import Callable, Iterator
from typing import Any


def annotation_texts(api: Any, page: Any, form: Any) -> Iterator[str]:
    not_comments = (api.FPDF_ANNOT_LINK, api.FPDF_ANNOT_POPUP)
    for number in range(api.FPDFPage_GetAnnotCount(page)):
        if not (annotation := api.FPDFPage_GetAnnot(page, number)):
            continue
        try:
            kind = api.FPDFAnnot_GetSubtype(annotation)
            flags = api.FPDFAnnot_GetFlags(annotation)
            if flags & (api.FPDF_ANNOT_FLAG_HIDDEN | api.FPDF_ANNOT_FLAG_NOVIEW):
                continue
            if kind == api.FPDF_ANNOT_WIDGET:
                text = _field_value(api, form, annotation)
            elif kind not in not_comments:
                text = _string(api.FPDFAnnot_GetStringValue, annotation, b"Contents")
            else:
                continue
        finally:
            api.FPDFPage_CloseAnnot(annotation)
        if text.strip():
            yield "\n".join(text.strip().splitlines())


def _field_value(api: Any, form: Any, widget: Any) -> str:
    kind = api.FPDFAnnot_GetFormFieldType(form, widget) if form else -1
    if kind == -1:  # Tools that merge files keep the widgets and lose the list of fields.
        is_typed = _string(api.FPDFAnnot_GetStringValue, widget, b"FT") in ("Tx", "Ch")
        flags = ctypes.c_float()
        api.FPDFAnnot_GetNumberValue(widget, b"Ff", flags)
        is_shown = is_typed and not int(flags.value) & api.FPDF_FORMFLAG_TEXT_PASSWORD
        return _string(api.FPDFAnnot_GetStringValue, widget, b"V") if is_shown else ""
    if kind in (api.FPDF_FORMFIELD_COMBOBOX, api.FPDF_FORMFIELD_LISTBOX):
        # The value of a choice may be a code, and its label is what the page shows.
        labels = [
            _string(api.FPDFAnnot_GetOptionLabel, form, widget, option)
            for option in range(api.FPDFAnnot_GetOptionCount(form, widget))
            if api.FPDFAnnot_IsOptionSelected(form, widget, option)
        ]
        if labels:
            return "\n".join(labels)
    elif (
        kind != api.FPDF_FORMFIELD_TEXTFIELD
        or api.FPDFAnnot_GetFormFieldFlags(form, widget) & api.FPDF_FORMFLAG_TEXT_PASSWORD
    ):
        return ""
    return _string(api.FPDFAnnot_GetFormFieldValue, form, widget)


def _string(get: Callable[..., int], *arguments: Any) -> str:
    size = get(*arguments, None, 0)
    buffer = (ctypes.c_ushort * (size // 2))()
    get(*arguments, buffer, size)
    return bytes(buffer)[:-2].decode("utf-16-le", "replace")
