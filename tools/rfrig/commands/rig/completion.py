import click
from click.shell_completion import get_completion_class


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def command(shell: str) -> None:
    """Print the script that lets a shell complete commands, options, scenes and takes.

    \b
    eval "$(rfrig completion bash)"     in ~/.bashrc
    eval "$(rfrig completion zsh)"      in ~/.zshrc, after compinit
    rfrig completion fish | source      in ~/.config/fish/config.fish
    """
    from rfrig.cli import PROGRAMS

    completer = get_completion_class(shell)
    assert completer
    for program in PROGRAMS:
        name = str(program.name)
        click.echo(completer(program, {}, name, f"_{name.upper()}_COMPLETE").source())
