// The label form: its two panels, and drafts that outlive a reload. Single keys are app.js's data-key.

const labelForm = () => document.getElementById("label");
const saveButton = () => labelForm()?.querySelector("button[data-panel]:not([hidden])");
const draftKey = (item) => `draft:${labelForm()?.dataset.reader}:${item}`;

function openPanel(name) {
  const form = labelForm();
  for (const part of form.querySelectorAll("[data-panel]")) part.hidden = part.dataset.panel !== name;
  for (const button of form.querySelectorAll("[data-open]")) button.ariaExpanded = button.dataset.open === name;
  // With the focus on the button that saves, Enter needs no code of ours.
  (name === "wrong" ? form.elements.better_expected : saveButton())?.focus();
}

function unfold(open) {
  for (const step of document.querySelectorAll(".transcript details")) step.open = open;
  document.querySelector("[data-unfold]")?.setAttribute("aria-pressed", open);
  // Whoever reads the steps of one conversation reads those of the next.
  sessionStorage.unfolded = open ? "yes" : "";
}

htmx.onLoad(() => {
  const form = labelForm();
  if (!form || form.draftKey) return;
  form.draftKey = draftKey(form.dataset.item);
  if (sessionStorage.unfolded) unfold(true);
  const draft = JSON.parse(localStorage.getItem(form.draftKey) ?? "{}");
  for (const name in draft) if (form.elements[name]) form.elements[name].value = draft[name];
  if (draft.better_expected || draft.better_input) openPanel("wrong");
});

document.addEventListener("input", ({ target }) => {
  if (!target.matches("#label textarea")) return;
  const edited = [...target.form.querySelectorAll("textarea")].filter((area) => area.value !== area.defaultValue);
  const draft = Object.fromEntries(edited.map((area) => [area.name, area.value]));
  localStorage.setItem(target.form.draftKey, JSON.stringify(draft));
});

// The server says so once it has the label, and before the next item is swapped in.
document.addEventListener("labelled", (event) => localStorage.removeItem(draftKey(event.detail.item)));

document.addEventListener("submit", ({ target }) => {
  if (target.draftKey && !target.hasAttribute("hx-post")) localStorage.removeItem(target.draftKey);
});

for (const failure of ["htmx:sendError", "htmx:responseError"]) {
  document.addEventListener(failure, ({ target }) => {
    if (target === labelForm()) document.getElementById("not-saved").hidden = false;
  });
}

// Signed out meanwhile: the answer is the sign-in page, which has no desk to swap in.
document.addEventListener("htmx:beforeSwap", ({ target, detail }) => {
  if (target.id === "desk" && detail.shouldSwap && !detail.serverResponse.includes('id="desk"')) {
    detail.shouldSwap = false;
    location.reload();
  }
});

document.addEventListener("click", ({ target }) => {
  const opener = target.closest("[data-open]");
  if (opener) openPanel(opener.dataset.open);
  if (target.matches(".ticks input") && target.closest("[hidden]")) openPanel("fail");
  if (target.matches(".ticks input[type=checkbox]:checked")) {
    for (const other of target.form.elements.failed) if (!other.value !== !target.value) other.checked = false;
  }
  if (target.closest("[data-unfold]")) unfold(!sessionStorage.unfolded);
});

document.addEventListener("keydown", (event) => {
  if (!labelForm()) return;
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey || event.target.matches(".ticks input"))) {
    event.preventDefault(); // On a tick box, Enter would press the form's first button: Pass.
    saveButton()?.click();
  } else if (event.key === "Escape" && !document.querySelector(":popover-open")) {
    const wasTyping = event.target.matches("textarea, select");
    event.target.blur();
    if (wasTyping) saveButton()?.focus();
    else openPanel("");
  }
});
