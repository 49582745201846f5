// Light or dark: as the system has it, until the reader presses the button.

const THEME_KEY = "npu-hil theme";

function startTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const toggle = document.getElementById("theme");
  const apply = (theme) => {
    SITE.theme = theme ?? (system.matches ? "dark" : "light");
    toggle.ariaPressed = SITE.theme === "dark";
    redrawCharts();
  };
  const chosen = () => withStorage((storage) => storage.getItem(THEME_KEY));
  toggle.onclick = () => {
    apply(SITE.theme === "dark" ? "light" : "dark");
    withStorage((storage) => storage.setItem(THEME_KEY, SITE.theme));
  };
  system.onchange = () => apply(chosen());
  apply(chosen());
}

// A CI server may show the page in a sandbox that has no storage.
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

function themeColor(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}
