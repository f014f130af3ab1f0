import * as weir from "weir";

/** @param {weir.Json} value */
function initial(value) {
  if (typeof value !== "string") throw new Error("the value is not text");
  // Unlike `value[0]`, this does not cut an emoji in half.
  const [first = ""] = value;
  return `${first}***`;
}

export default weir.transform({
  name: "my-transform",
  description: "Keeps the first character of each named column",
  settings: { columns: weir.setting.list(weir.setting.columnName()) },

  // Runs once for each table: it declares what will happen, and returns the function for each event.
  bind(settings, plan) {
    const columns = plan.change(settings.columns, { kind: "text", hides: true });
    // `change` covers the row and its before image, and skips null and absent values.
    return (event) => event.change(columns, initial);
  },
});
