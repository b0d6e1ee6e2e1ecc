"""Forms made from schemas, so that a field is declared once for files, the API and pages."""

import types
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from django import forms
from django.http import QueryDict
from pydantic import ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from evalhub.errors import Refusal
from evalhub.files.yaml_text import dump_yaml, load_yaml
from evalhub.schema import Schema, problems
from evalhub.text import dump_json, load_json


class Form(forms.Form):
    """Renders with our own markup. A field in `advanced` is folded away until it is wanted."""

    template_name = "parts/form.html"
    advanced: tuple[str, ...] = ()

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.label_suffix = ""

    def usual_fields(self) -> list[forms.BoundField]:
        return [field for field in self.visible_fields() if field.name not in self.advanced]

    def advanced_fields(self) -> list[forms.BoundField]:
        return [field for field in self.visible_fields() if field.name in self.advanced]

    def has_advanced_errors(self) -> bool:
        return any(name in self.errors for name in self.advanced)

    @contextmanager
    def showing_refusals(self) -> Iterator[None]:
        """Turns a rule's refusal into this form's error, so that what was typed is kept."""
        try:
            yield
        except Refusal as refusal:
            self.add_error(None, str(refusal))


class CommaList(forms.CharField):
    def prepare_value(self, value: Any) -> Any:
        return ", ".join(value) if isinstance(value, list) else value

    def clean(self, value: Any) -> list[str]:
        return [item.strip() for item in super().clean(value).split(",") if item.strip()]


class HeaderLines(forms.CharField):
    widget = forms.Textarea({"rows": 2, "class": "code", "placeholder": "Name: value"})

    def prepare_value(self, value: Any) -> Any:
        return (
            "\n".join(f"{key}: {text}" for key, text in value.items()) if isinstance(value, dict) else value
        )

    def clean(self, value: Any) -> dict[str, str]:
        lines = [line.partition(":") for line in super().clean(value).splitlines() if line.strip()]
        if not all(colon for _, colon, _ in lines):
            raise forms.ValidationError("Write one a line, as “Name: value”.")
        return {name.strip(): text.strip() for name, _, text in lines}


class JsonField(forms.CharField):
    widget = forms.Textarea({"rows": 3, "class": "code", "spellcheck": "false"})

    def prepare_value(self, value: Any) -> Any:
        return (
            value if value is None or isinstance(value, str) else dump_json(value, indent=2) if value else ""
        )

    def clean(self, value: Any) -> Any:
        text = super().clean(value)
        try:
            return load_json(text) if text else None
        except ValueError as error:
            raise forms.ValidationError(f"This is not valid JSON: {error}.") from None


class LongText(forms.CharField):
    widget = forms.Textarea({"rows": 3})

    def to_python(self, value: Any) -> str:
        # Browsers send CRLF, which would make an unchanged prompt look changed.
        return (super().to_python(value) or "").replace("\r\n", "\n")


class YamlField(LongText):
    widget = forms.Textarea({"rows": 3, "class": "code grows", "spellcheck": "false"})

    def prepare_value(self, value: Any) -> Any:
        return value if value is None or isinstance(value, str) else dump_yaml(value).strip() if value else ""

    def clean(self, value: Any) -> Any:
        text = super().clean(value)
        try:
            return load_yaml(text, key="state") if text else None
        except Refusal as refusal:
            raise forms.ValidationError(str(refusal)) from None


class Percentage(forms.FloatField):
    def prepare_value(self, value: Any) -> Any:
        return f"{value * 100:.10g}" if isinstance(value, float | int) else value

    def clean(self, value: Any) -> float | None:
        typed = super().clean(value)
        return None if typed is None else round(typed / 100, 12)


def _plain_type(annotation: Any) -> Any:
    """The type without its `| None` and its constraints."""
    if get_origin(annotation) in (Union, types.UnionType, Annotated):
        return _plain_type(get_args(annotation)[0])
    return annotation


def _form_field(name: str, info: FieldInfo) -> forms.Field:
    hints: Any = info.json_schema_extra or {}
    default = None if info.is_required() else to_jsonable_python(info.get_default(call_default_factory=True))
    common: dict[str, Any] = {
        "label": info.title or name.replace("_", " ").capitalize(),
        "help_text": info.description or "",
        "required": info.is_required(),
        "initial": default,
    }
    kind = _plain_type(info.annotation)
    inner = [_plain_type(part) for part in get_args(kind)]
    field: forms.Field
    if hints.get("hidden"):
        field = forms.CharField(widget=forms.HiddenInput, **common)
    elif hints.get("yaml"):
        field = YamlField(**common)
    elif hints.get("percent"):
        field = Percentage(**common)
    elif kind is bool:
        field = forms.BooleanField(**common)
        field.required = False
    elif get_origin(kind) is Literal:
        choices = [(value, hints.get("labels", {}).get(value, value)) for value in get_args(kind)]
        blank = [("", "—")] if default is None and not info.is_required() else []
        field = forms.ChoiceField(choices=blank + choices, **common)
    elif kind in (int, float):
        field = forms.IntegerField(**common) if kind is int else forms.FloatField(**common)
    elif kind is str:
        field = LongText(**common) if hints.get("multiline") else forms.CharField(**common)
    elif get_origin(kind) is list and inner == [str]:
        field = CommaList(**common)
    elif get_origin(kind) is dict and inner == [str, str]:
        field = HeaderLines(**common)
    else:
        field = JsonField(**common)
    if info.examples:
        field.widget.attrs["placeholder"] = info.examples[0]
    return field


class SchemaForm(Form):
    """A form for `schema`. `fixed` values and `skip`ped fields get no input. The result is `value`.

    A field that is an optional schema becomes a checkbox, which opens a form of its own in `parts`.
    """

    def __init__(
        self,
        schema: type[Schema],
        data: QueryDict | None = None,
        *,
        fixed: Mapping[str, Any] | None = None,
        skip: tuple[str, ...] = (),
        **kwargs: Any,
    ) -> None:
        super().__init__(data, **kwargs)
        self.schema, self.fixed = schema, dict(fixed or {})
        self.value: Any = None
        self.parts: dict[str, SchemaForm] = {}
        own, self.fields = self.fields, {}
        for attribute, info in schema.model_fields.items():
            name = info.alias or attribute
            if name not in self.fixed and name not in skip:
                kind = _plain_type(info.annotation)
                if name not in own and isinstance(kind, type) and issubclass(kind, Schema):
                    self._add_part(name, info, kind)
                    continue
                self.fields[name] = own.pop(name) if name in own else _form_field(name, info)
                hints: Any = info.json_schema_extra or {}
                if hints.get("advanced"):
                    self.advanced += (name,)
        self.schema_names = list(self.fields)
        self.fields |= own

    def _add_part(self, name: str, info: FieldInfo, schema: type[Schema]) -> None:
        stored = self.initial.get(name)
        self.fields[name] = forms.BooleanField(label=info.title or name.capitalize(), required=False)
        self.initial = {**self.initial, name: stored is not None}
        self.parts[name] = self.part_form(
            schema,
            self.data if self.is_bound and self[name].data else None,  # type: ignore[arg-type]
            prefix=self.add_prefix(name),
            initial=stored,
            use_required_attribute=False,  # A browser would insist on the fields of a closed part too.
        )

    def part_form(self, schema: type[Schema], data: QueryDict | None, **kwargs: Any) -> "SchemaForm":
        return SchemaForm(schema, data, **kwargs)

    def usual_fields(self) -> list[forms.BoundField]:
        return [field for field in super().usual_fields() if field.name not in self.parts]

    def shown_parts(self) -> list[tuple[forms.BoundField, str, "SchemaForm"]]:
        return [(self[name], part.schema.__doc__ or "", part) for name, part in self.parts.items()]

    def complaints(self) -> list[str]:
        """Every error with its field's label, to show away from the form."""
        own = [f"{f.label}: {f.errors[0]}" for f in self if f.errors and f.name not in self.parts]
        inner = [complaint for part in self.parts.values() for complaint in part.complaints()]
        return [*own, *inner, *map(str, self.non_field_errors())]

    def _exact(self, name: str) -> Any:
        """An input cannot show every value, such as a tag with a comma, so an untouched one is kept."""
        if name in self.parts:
            return self.parts[name].value
        field, stored = self.fields[name], self.initial.get(name)
        shown = field.prepare_value(stored)
        if isinstance(shown, str) and isinstance(field.widget, forms.TextInput):
            shown = shown.replace("\r", "").replace("\n", "")
        with suppress(forms.ValidationError):
            if stored and self.cleaned_data[name] == field.clean(shown):
                return stored
        return self.cleaned_data[name]

    def clean(self) -> None:
        for checkbox, part in self.parts.items():
            if part.errors:
                self.add_error(checkbox, "Mend the settings below.")
        if self.errors:
            return
        typed = {name: self._exact(name) for name in self.schema_names}
        given = {name: value for name, value in typed.items() if value not in (None, "", [], {})}
        try:
            self.value = self.schema.model_validate(given | self.fixed)
        except ValidationError as error:
            for (name, *inner), message in ((place or ("",), text) for place, text in problems(error)):
                where = "".join(f"{part}: " for part in inner)
                self.add_error(
                    str(name) if name in self.fields else None, where + message[:1].upper() + message[1:]
                )


class Rows:
    """A list of forms with “add another”, each of one of several `kinds` that `key` or `kind_of` names.

    The browser adds a row by copying a template. Each row posts `prefix=ID:KIND`, which keeps their order.
    """

    def __init__(
        self,
        prefix: str,
        kinds: Mapping[str, type[Schema]],
        data: QueryDict | None = None,
        *,
        key: str | None = None,
        kind_of: Callable[[dict[str, Any]], str] | None = None,
        initial: list[dict[str, Any]] | None = None,
        form: Callable[..., SchemaForm] = SchemaForm,
    ) -> None:
        self.prefix, self.kinds, self.key, self.form = prefix, kinds, key, form
        if data is not None:
            posted = [entry.partition(":") for entry in data.getlist(prefix)]
            stored = {str(number): values for number, values in enumerate(initial or [])}
            self.rows = [
                self._row(id, kind, data=data, initial=stored.get(id))
                for id, _, kind in posted
                if kind in kinds
            ]
        else:
            kind_of = kind_of or (lambda values: values[key] if key else next(iter(kinds)))
            self.rows = [
                self._row(str(number), kind_of(values), initial=values)
                for number, values in enumerate(initial or [])
            ]

    def _row(self, id: str, kind: str, **kwargs: Any) -> dict[str, Any]:
        schema = self.kinds[kind]
        form = self.form(
            schema, prefix=f"{self.prefix}-{id}", fixed={self.key: kind} if self.key else {}, **kwargs
        )
        title = getattr(schema, "title", kind)
        return {"id": id, "kind": kind, "title": title, "help": schema.__doc__ or "", "form": form}

    def blank_rows(self) -> Iterator[dict[str, Any]]:
        return (self._row("__id__", kind) for kind in self.kinds)

    def is_valid(self) -> bool:
        return all([row["form"].is_valid() for row in self.rows])  # noqa: C419 (every row shows its errors)

    @property
    def values(self) -> list[dict[str, Any]]:
        return [row["form"].value.dump() for row in self.rows]
