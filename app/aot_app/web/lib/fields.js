// Controls for the options that /v1/info lists, so that a new option needs no code here.

import { element } from "./dom.js";
import { sentence } from "./words.js";

const YES_OR_NO = { true: "On", false: "Off" };

function controlFor({ name, type, choices, least, most, default: usual }) {
  const words = type === "boolean" ? YES_OR_NO : Object.fromEntries(choices.map((one) => [one, one]));
  const placeholder = usual === null || usual === "auto" ? "Default" : `Default: ${words[usual] ?? usual}`;
  if (Object.keys(words).length) {
    const entries = Object.entries(words).map(([value, text]) => new Option(text, value));
    return element("select", { name }, new Option(placeholder, ""), ...entries);
  }
  if (type === "text") return element("input", { name, placeholder });
  const bounds = { min: least ?? "", max: most ?? "", step: type === "integer" ? 1 : "any" };
  return element("input", { name, placeholder, type: "number", ...bounds });
}

export function fieldFor(option) {
  const title = sentence(option.name.replaceAll("_", " "));
  const control = Object.assign(controlFor(option), { ariaLabel: title, ariaDescription: option.help });
  return element("label", { className: "field" }, title, control, element("small", {}, option.help));
}

/** By name, what is filled in under `holder`. A value out of bounds is pointed out, and aborts what asked. */
export function valuesIn(holder) {
  const controls = [...holder.querySelectorAll("[name]")];
  const wrong = controls.find((control) => !control.checkValidity());
  if (wrong) {
    wrong.closest("details").open = true;
    wrong.reportValidity();
    throw new DOMException("A value is out of bounds", "AbortError");
  }
  return Object.fromEntries(controls.filter(({ value }) => value).map(({ name, value }) => [name, value]));
}
