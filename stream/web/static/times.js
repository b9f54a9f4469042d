// Formatting of dates and times. The daemon sends each time in the station's time zone, and the browser's zone is never
// used.

const DAY_MS = 86_400_000;
const twoDigits = (number) => String(number).padStart(2, "0");

export const timeOfDay = (iso, seconds = false) => iso.slice(11, seconds ? 19 : 16);

export const addDays = (date, days) => new Date(Date.parse(date) + days * DAY_MS).toISOString().slice(0, 10);

export const isDate = (text) => /^\d{4}-\d\d-\d\d$/.test(text ?? "") && !Number.isNaN(Date.parse(text));

export const mondayOf = (date) => addDays(date, -((new Date(date).getUTCDay() + 6) % 7));

export const formatDate = (iso, options = { weekday: "short" }) =>
  new Date(iso.slice(0, 10)).toLocaleDateString("en-GB", { day: "numeric", month: "short", timeZone: "UTC", ...options });

// Format a length of time like a clock: "3:07" or "1:02:09".
export function formatLength(seconds) {
  const [whole, minutes] = [Math.round(seconds), Math.floor(Math.round(seconds) / 60)];
  return `${minutes < 60 ? minutes : `${Math.floor(minutes / 60)}:${twoDigits(minutes % 60)}`}:${twoDigits(whole % 60)}`;
}

// Format a length of time with units: "40 s", "12 min", "3 h 5 min" or "4 d 2 h".
export function formatDuration(seconds) {
  const minutes = Math.floor(Math.max(seconds, 0) / 60);
  if (!minutes) return `${Math.floor(Math.max(seconds, 0))} s`;
  if (minutes < 10) return `${minutes} min ${Math.floor(seconds % 60)} s`;
  if (minutes < 60) return `${minutes} min`;
  const hours = Math.floor(minutes / 60);
  return hours < 48 ? `${hours} h ${minutes % 60} min` : `${Math.floor(hours / 24)} d ${hours % 24} h`;
}
