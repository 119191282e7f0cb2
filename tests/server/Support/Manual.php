<?php

namespace Yoke\Tests;

use PHPUnit\Framework\AssertionFailedError;

/**
 * The README and the pages of docs/.
 *
 * An example is a fenced block of PHP, or a line of a shell block that runs yoke or only sets variables. A test runs
 * one by calling example() with two plain strings in single quotes, which is how ManualTest knows that it is run.
 */
final class Manual
{
    private const FENCE = '/^ *```(\w*)\n(.*?)^ *```$/ms';

    /** @return array<string, string> the text of each page, by its path in the checkout */
    public static function pages(): array
    {
        $pages = [];
        foreach (['README.md', ...array_map(fn ($path) => 'docs/' . basename($path), glob(Build::checkout() . '/docs/*.md'))] as $page) {
            $pages[$page] = file_get_contents(Build::checkout() . "/$page");
        }
        return $pages;
    }

    public static function withoutFences(string $text): string
    {
        return preg_replace(self::FENCE, '', $text);
    }

    /** The only example on the page that contains the fragment, or the one that is nothing else. */
    public static function example(string $page, string $fragment): Example
    {
        $all = self::examples(self::pages()[$page] ?? '');
        $found = in_array($fragment, $all, true) ? [$fragment] : array_filter($all, fn ($text) => str_contains($text, $fragment));
        if (count($found) !== 1) {
            throw new AssertionFailedError(count($found) . " examples in $page contain '$fragment', and exactly one must");
        }
        return new Example(reset($found));
    }

    /** @return string[] each once */
    public static function examples(string $text): array
    {
        preg_match_all(self::FENCE, $text, $blocks, PREG_SET_ORDER);
        $examples = [];
        foreach ($blocks as [, $language, $body]) {
            $examples = [...$examples, ...match ($language) {
                'php' => [$body],
                'sh', 'bash', 'shell', '' => self::commands($body),
                'console' => self::commands(implode("\n", preg_filter('/^\$ /', '', explode("\n", $body)))),
                default => [],
            }];
        }
        return array_values(array_unique($examples));
    }

    private static function commands(string $block): array
    {
        $lines = explode("\n", preg_replace(['/ *\\\\\n */', '/(^| +)#.*/m'], [' ', ''], $block));
        return array_filter(array_map(trim(...), $lines), fn ($line) => (new Example($line))->concernsYoke());
    }
}
