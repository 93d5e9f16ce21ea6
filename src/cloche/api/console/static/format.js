// Numbers and times as people read them.

export const number = (value, digits = 2) => value.toLocaleString("en", { maximumFractionDigits: digits });
export const fine = (value) => (value < 1 ? value.toLocaleString("en", { maximumSignificantDigits: 2 }) : number(value));
export const percent = (cores) => `${number(cores * 100, 0)}%`;
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const command = (cmd) => (Array.isArray(cmd) ? cmd.join(" ") : cmd);
export const moment = (seconds) => new Date(seconds * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });

export function bytes(count) {
  const power = Math.min(Math.floor(Math.log2(Math.max(count, 1)) / 10), 4);
  const value = count / 1024 ** power;
  return `${number(value, power && value < 10 ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export const mib = (count) => bytes(count * 2 ** 20);

export function duration(seconds) {
  if (seconds < 120) return `${number(seconds, 1)} s`;
  return seconds < 7200 ? `${number(seconds / 60, 0)} min` : `${number(seconds / 3600, 1)} h`;
}

export function money(amount, currency) {
  const digits = amount && amount < 0.1 ? 4 : 2;
  if (!/^[A-Za-z]{3}$/.test(currency)) return `${number(amount, digits)} ${currency}`;
  return amount.toLocaleString("en", { style: "currency", currency, maximumFractionDigits: digits });
}

export function relative(seconds) {
  const ahead = seconds - Date.now() / 1000;
  const found = [["day", 86400], ["hour", 3600], ["minute", 60]].find(([, size]) => Math.abs(ahead) >= size);
  if (!found) return ahead > 5 ? "in under a minute" : "just now";
  return new Intl.RelativeTimeFormat("en").format(Math.round(ahead / found[1]), found[0]);
}
