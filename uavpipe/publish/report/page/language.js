function byId(id) {
  return document.getElementById(id);
}

function startLanguage() {
  const root = document.documentElement;
  const note = () => (root.lang = byId("in-zh").checked ? "zh-CN" : "en");
  if (!root.dataset.language && navigator.language.toLowerCase().startsWith("zh")) byId("in-zh").checked = true;
  for (const input of document.getElementsByName("language")) input.addEventListener("change", note);
  note();
}

startLanguage();
