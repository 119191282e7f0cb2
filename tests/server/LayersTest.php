<?php

namespace Yoke\Tests;

/** The layering of src/, as docs/architecture.md gives it and `scripts/lint layers` checks it. */
final class LayersTest extends ServerTestCase
{
    private const MAY_INCLUDE = [
        'base' => ['base'],
        'config' => ['base', 'config'],
        'channel' => ['base', 'config', 'channel'],
        'engine' => ['base', 'config', 'channel', 'engine'],
        'http' => ['base', 'config', 'channel', 'http'],
        'gateway' => ['base', 'config', 'channel', 'http', 'gateway'],
        'supervisor' => ['base', 'config', 'channel', 'http', 'supervisor'],
        'cli' => ['base', 'config', 'channel', 'http', 'gateway', 'supervisor', 'cli'],
    ];

    public function testEachFolderMayIncludeJustThoseBelowIt(): void
    {
        $headers = fn ($folders) => array_map(fn ($folder) => "\"$folder/a.h\"", $folders);
        foreach (self::MAY_INCLUDE as $own => $allowed) {
            $this->assertSame($headers($allowed), $this->accepted("$own/deep/a.c", $headers(array_keys(self::MAY_INCLUDE))), $own);
        }
    }

    public function testOnlyTheEngineSeesPhp(): void
    {
        $headers = ['<php.h>', '<SAPI.h>', '<zend_API.h>', '<ext/standard/info.h>'];
        $this->assertSame([$headers, []], [$this->accepted('engine/a.c', $headers), $this->accepted('cli/a.c', $headers)]);

        $linksPhp = fn ($program) => preg_match('/NEEDED.*libphp/', Process::run(['readelf', '--dynamic', Build::program($program)])->stdout);
        $this->assertSame([0, 1], [$linksPhp('yoke'), $linksPhp('yoke-engine')]);
    }

    public function testNeitherAnotherSpellingNorANewFolderEscapesTheCheck(): void
    {
        $spellings = ['<cli/a.h>', '"../cli/a.h"', '"./cli/a.h"', '<./cli/a.h>', '"base/../cli/a.h"', '</src/cli/a.h>', '"a.h"', 'HEADER'];
        $this->assertSame([], $this->accepted('base/a.c', $spellings));
        $this->assertSame([], $this->accepted('other/a.c', ['<stdio.h>']));
    }

    /** Those of the headers that the check lets this file include. */
    private function accepted(string $file, array $headers): array
    {
        $folder = new Folder();
        $folder->write("src/$file", implode(array_map(fn ($header) => " # include $header\n", $headers)));
        $result = Process::run(['awk', '-f', Build::checkout() . '/scripts/lib/layers.awk', "src/$file"], cwd: $folder->path);
        $accepted = array_filter($headers, fn ($index) => !str_contains($result->stdout, "$file:" . ($index + 1) . ':'), ARRAY_FILTER_USE_KEY);
        $this->assertSame([(int) ($accepted !== $headers), ''], [$result->exitCode, $result->stderr]);
        return array_values($accepted);
    }
}
