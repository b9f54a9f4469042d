// Navigation. A view keeps its whole state in the URL, so that any view can be shared as a link.

export const query = () => new URLSearchParams(location.search);

let navigate;

// Set the query parameters `values` on `url`, and return `url`. An array repeats the parameter; null or "" removes it.
export function withParams(url, values) {
  for (const [key, value] of Object.entries(values)) {
    url.searchParams.delete(key);
    for (const item of [value].flat()) if (item) url.searchParams.append(key, item);
  }
  return url;
}

// Return a URL of this page that has only the read token and the parameters `values`.
export const linkTo = (values) => withParams(new URL(location.pathname, location), { token: query().get("token"), ...values });

// Return the current URL, with the parameters `values` changed.
export const currentUrlWith = (values) => withParams(new URL(location.pathname + location.search, location), values);

export function goTo(url) {
  history.pushState(null, "", url);
  navigate();
}

// Change parameters in the address bar without navigating. Use this when the view draws the change itself.
export const replaceQuery = (values) => history.replaceState(null, "", currentUrlWith(values));

// Call `handler` after each navigation. Links within the page then work without a reload.
export function onNavigation(handler) {
  navigate = handler;
  addEventListener("popstate", handler);
  addEventListener("click", (event) => {
    const link = event.target.closest("a[href]");
    if (link?.pathname !== location.pathname || event.metaKey || event.ctrlKey || event.shiftKey) return;
    event.preventDefault();
    goTo(link.href);
  });
}
