"""Where gsplat keeps its operators. These run on the CPU as well."""
