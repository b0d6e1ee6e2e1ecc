// The few behaviours that HTML and htmx lack. Each is switched on by a data attribute.

const localTime = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

htmx.onLoad((root) => {
  for (const time of root.querySelectorAll("time[datetime]")) {
    time.title = time.title || time.textContent;
    time.textContent = localTime.format(new Date(time.dateTime));
  }
});

let rowsAdded = 0;

const onClick = {
  addRow(button) {
    const rows = button.closest("[data-rows]");
    const blank = rows.querySelector(`:scope > template[data-kind="${button.dataset.addRow}"]`);
    const end = rows.querySelector(":scope > [data-rows-end]");
    end.insertAdjacentHTML("beforebegin", blank.innerHTML.replaceAll("__id__", `${Date.now()}${rowsAdded++}`));
    button.closest("details")?.removeAttribute("open");
    end.previousElementSibling.querySelector("input:not([type=hidden]), textarea, select")?.focus();
    htmx.trigger(rows, "change");
  },
  removeRow(button) {
    const rows = button.closest("[data-rows]");
    button.closest("[data-row]").remove();
    htmx.trigger(rows, "change");
  },
  // data-fill="#field" data-value="text"
  fill(button) {
    const field = document.querySelector(button.dataset.fill);
    field.value = button.dataset.value;
    htmx.trigger(field, "change");
    htmx.trigger(field, "filled");
  },
  async copy(button) {
    const source = document.querySelector(button.dataset.copy);
    getSelection().selectAllChildren(source);
    await navigator.clipboard.writeText(source.value ?? source.textContent);
    button.textContent = "Copied";
  },
  print: () => window.print(),
};

document.addEventListener("click", (event) => {
  for (const menu of document.querySelectorAll("details.menu[open]")) {
    if (!menu.contains(event.target)) menu.open = false;
  }
  const button = event.target.closest("button");
  for (const name in button?.dataset) onClick[name]?.(button);
});

document.addEventListener("change", (event) => {
  event.target.closest("form[data-submit-on-change]")?.requestSubmit();
});

// A browser cannot point at a wrong field that is folded away, and would refuse the form without a word.
document.addEventListener("invalid", ({ target }) => {
  for (let fold = target.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
}, true);

const sentAt = new WeakMap();

document.addEventListener("submit", (event) => {
  const question = event.submitter?.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
  if (event.defaultPrevented || event.target.getAttribute("method") !== "post") return;
  // A double click must not start, and pay for, two campaigns.
  if (Date.now() - sentAt.get(event.target) < 3000) event.preventDefault();
  else sentAt.set(event.target, Date.now());
});

// data-key="j": that key clicks the element, unless the user is typing.
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") document.querySelector("details.menu[open]")?.removeAttribute("open");
  const typing = event.target.matches("textarea, select, input:not([type=checkbox], [type=radio])");
  if (typing || event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
  const target = document.querySelector(`[data-key="${CSS.escape(event.key.toLowerCase())}"]`);
  if (target) {
    event.preventDefault();
    target.click();
  }
});
