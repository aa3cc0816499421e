"""A Griffe extension that shows the methods which `backlit.torch` exports as its functions."""

from copy import copy

from griffe import Extension, Function, Module, Parameters


class BoundMethods(Extension):
    def on_package(self, *, pkg: Module, **_: object) -> None:
        module, functions = pkg["torch"], pkg["_operators.functions.Functions"]
        for name in module.exports:
            if not module[name].is_attribute:
                continue
            owner, method_name = str(module[name].value).split(".")
            method = (functions if owner == "FUNCTIONS" else module[owner])[method_name]
            parameters = Parameters(*map(copy, list(method.parameters)[1:]))
            function = Function(name, parameters=parameters, returns=method.returns)
            function.docstring = method.docstring
            module.set_member(name, function)
