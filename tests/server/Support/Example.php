<?php

namespace Yoke\Tests;

use PHPUnit\Framework\AssertionFailedError;

/** One example of the manual: PHP code, or a line for the shell without its comment. */
final class Example
{
    private const ASSIGNMENT = '/^[A-Z][A-Z0-9_]*=/';

    public function __construct(public readonly string $text)
    {
    }

    /** With the test's own paths and addresses in place of the page's. Each of those must be there. */
    public function with(array $replacements): self
    {
        foreach (array_keys($replacements) as $old) {
            str_contains($this->text, $old) || throw new AssertionFailedError("There is no '$old' in: $this->text");
        }
        return new self(strtr($this->text, $replacements));
    }

    /** The variables that the line sets. */
    public function env(): array
    {
        return array_column(array_map(fn ($word) => explode('=', $word, 2), $this->split()[0]), 1, 0);
    }

    /** What follows the word yoke. */
    public function args(): array
    {
        return array_slice($this->split()[1], 1);
    }

    /** Server's options for this line. A command gets no application from the harness, so it must name one itself. */
    public function options(array $env = []): array
    {
        $unset = $this->split()[1] ? Server::CLASSIC + ['DOCUMENT_ROOT' => null] : [];
        return ['env' => $this->env() + $env + $unset, 'args' => $this->args()];
    }

    public function concernsYoke(): bool
    {
        [$assignments, $command] = $this->split();
        return $command ? basename($command[0]) === 'yoke' : $assignments !== [];
    }

    /** The leading assignments, and the command after them and after any sudo. */
    private function split(): array
    {
        preg_match_all('/(?:[^\s\'"]|\'[^\']*\'|"[^"]*")+/', preg_replace('/^(sudo( -u \S+)?|export) /', '', $this->text), $found);
        $words = preg_replace('/\'([^\']*)\'|"([^"]*)"/', '$1$2', $found[0]);
        for ($count = 0; preg_match(self::ASSIGNMENT, $words[$count] ?? ''); $count++);
        return [array_slice($words, 0, $count), array_slice($words, $count)];
    }
}
