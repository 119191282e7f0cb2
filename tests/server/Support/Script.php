<?php

namespace Yoke\Tests;

/** Builds entry scripts from fragments of PHP. */
final class Script
{
    /** The handler and `after` share, by reference, the variables that `boot` assigns at its top level. */
    public static function worker(string $handler, string $boot = '', string $after = ''): string
    {
        $shared = implode(', ', array_map(fn ($name) => "&$name", self::assignedVariables($boot)));
        $use = $shared === '' ? '' : " use ($shared)";
        return "<?php require __DIR__ . '/helpers.php';\n$boot\noxphp_worker(function ()$use {\n$handler\n});\n$after\n";
    }

    private static function assignedVariables(string $code): array
    {
        $names = [];
        $depth = 0;
        $previous = null;
        $tokens = array_values(array_filter(\PhpToken::tokenize("<?php $code"), fn ($token) => !$token->isIgnorable()));
        foreach ($tokens as $index => $token) {
            $depth += (int) $token->is(['{', '(', '${']) - (int) $token->is(['}', ')']);
            $assigned = $token->is(T_VARIABLE) && ($tokens[$index + 1] ?? null)?->is('=') && !$previous?->is('::');
            if ($depth === 0 && $assigned && !preg_match('/^\$_[A-Z]+$/', $token->text)) {
                $names[$token->text] = true;
            }
            $previous = $token;
        }
        return array_keys($names);
    }
}
