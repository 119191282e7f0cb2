<?php

namespace Yoke\Tests;

/** The manual as a text: its links lead somewhere, what it names exists, and some test runs each of its examples. */
final class ManualTest extends ServerTestCase
{
    public function testEachExampleIsRunByATest(): void
    {
        $run = [];
        preg_match_all("/Manual::example\('([^']+)', '([^']+)'\)/", self::sourcesBelow('tests', '/(Test|Case)\.php$/'), $calls, PREG_SET_ORDER);
        foreach ($calls as [, $page, $fragment]) {
            $run[$page][] = Manual::example($page, $fragment)->text;
        }
        $left = [];
        foreach (Manual::pages() as $page => $text) {
            $left[$page] = array_values(array_diff(Manual::examples($text), $run[$page] ?? []));
        }
        $this->assertSame([], array_filter($left), 'No test runs these. See Support/Manual.php and ManualExamplesTest.php');
    }

    public function testWhatCountsAsAnExample(): void
    {
        $page = <<<'PAGE'
            ```php
            echo 1;
            ```
            1. In a list:
               ```sh
               sudo A=1 build/yoke serve \
                   --root 'a b'   # why
               B='x,y' C=
               cd yoke
               ```
            ```console
            $ yoke status
            yoke 1.0
            ```
            PAGE;
        $examples = Manual::examples($page);
        $this->assertSame(["echo 1;\n", "sudo A=1 build/yoke serve --root 'a b'", "B='x,y' C=", 'yoke status'], $examples);
        $this->assertSame(['serve', '--root', 'a b'], (new Example($examples[1]))->args());
        $this->assertSame(['B' => 'x,y', 'C' => ''], (new Example($examples[2]))->env());
    }

    public function testEachLinkLeadsToAFileAndAHeading(): void
    {
        $broken = [];
        foreach (Manual::pages() as $page => $text) {
            preg_match_all('/\]\((?!\w+:)([^)#]*)#?([^)]*)\)/', Manual::withoutFences($text), $links, PREG_SET_ORDER);
            foreach ($links as [, $file, $anchor]) {
                $path = Build::checkout() . '/' . ($file === '' ? $page : dirname($page) . "/$file");
                if (!file_exists($path) || ($anchor !== '' && !in_array($anchor, self::anchors($path), true))) {
                    $broken[] = "$page: $file#$anchor";
                }
            }
        }
        $this->assertSame([], $broken);
    }

    public function testTheReadmeLinksToEachPage(): void
    {
        $pages = Manual::pages();
        $readme = array_shift($pages);
        $this->assertSame([], array_values(array_filter(array_keys($pages), fn ($page) => !str_contains($readme, "]($page)"))));
    }

    public function testTheMessagesSettingsAndMetricsThatTheAdviceNamesExist(): void
    {
        $source = preg_replace('/"\s+"/', '', self::sourcesBelow('src', '/\.c$/'));
        $pages = Manual::pages();
        $advice = $pages['docs/troubleshooting.md'] . $pages['docs/best-practice.md'] . $pages['docs/from-fpm.md'];
        preg_match_all('/`\K([A-Z]\w*( [\w ()]+)(?=`)|[A-Z]+_[A-Z_]+|(oxphp|yoke)_\w+_total|--[a-z-]+)/', $advice, $named);
        $this->assertGreaterThan(60, count($named[0]));
        $phpsOwn = ['Cannot redeclare', 'Allowed memory size', 'MySQL server has gone away', 'Call to undefined function'];
        $this->assertSame([], array_values(array_filter(array_diff($named[0], $phpsOwn), fn ($name) => !str_contains($source, $name))));
    }

    public function testEachValueGivenForASettingInTheTextIsAccepted(): void
    {
        preg_match_all('/^\| `(\w+)`<br>/m', Manual::pages()['docs/settings.md'], $names);
        $pattern = '/`(' . implode('|', $names[1]) . ')=([^`\s]+)`/';
        preg_match_all($pattern, Manual::withoutFences(implode(Manual::pages())), $settings, PREG_SET_ORDER);
        $this->assertGreaterThan(10, count($settings));
        $root = (new Folder())->path;
        foreach (array_column($settings, null, 0) as [$setting, $name, $value]) {
            // Other faults, such as a path that is not on this machine, are none of the page's.
            $this->assertStringNotContainsString('but must be', $this->yoke(['config', '--check'], [$name => $value], $root)->output(), $setting);
        }
    }

    /** As GitHub makes them. */
    private static function anchors(string $path): array
    {
        preg_match_all('/^#+ (.*)/m', Manual::withoutFences(file_get_contents($path)), $headings);
        return array_map(fn ($heading) => strtr(preg_replace('/[^\w -]/', '', strtolower($heading)), ' ', '-'), $headings[1]);
    }

    private static function sourcesBelow(string $folder, string $names): string
    {
        $files = new \RecursiveIteratorIterator(new \RecursiveDirectoryIterator(Build::checkout() . "/$folder"));
        return implode(array_map(file_get_contents(...), preg_grep($names, array_keys(iterator_to_array($files)))));
    }
}
