"""The Vercel Sandbox API. docs/vercel.md says how it maps onto Cloche."""
