// The choice of model and detail, for a new job or live session.

import { call } from "./api.js";
import { fromTemplate } from "./dom.js";

/** Puts the form in `slot`, and returns a function that reads it as the API's tracking fields. */
export async function trackingOptions(slot, signal) {
  const { root: form } = fromTemplate("options");
  const { model, max_size: maxSize } = form.elements;
  const catalog = await call("GET", "v1/models", { signal });
  const others = catalog.models.filter(({ name, installed }) => installed && name !== catalog.default);
  model.append(new Option(catalog.default, "auto"), ...others.map(({ name }) => new Option(name)));
  slot.replaceWith(form);
  return () => ({ model: model.value, ...(maxSize.value && { max_size: Number(maxSize.value) }) });
}
