<?php

namespace Yoke\Tests;

final class GuardHeadersTest extends ServerTestCase
{
    public function testEveryKindOfResponseHasThem(): void
    {
        $expected = [
            '' => ['nosniff', 'SAMEORIGIN', "frame-ancestors 'self'"],
            'deny' => ['nosniff', 'DENY', "frame-ancestors 'none'"],
            'off' => ['nosniff', null, null],
        ];
        foreach ($expected as $setting => $guards) {
            $server = $this->worker('', env: ['FRAME_OPTIONS' => $setting], files: ['public/a.html' => '']);
            foreach (['/', '/a.html', '/.env', '/%'] as $target) {
                $this->assertSame($guards, self::guards($server->get($target)), "$target with '$setting'");
            }
        }
    }

    public function testTheScriptHasTheLastWord(): void
    {
        $server = $this->worker('header($_GET["header"]);');
        $expected = [
            'x-content-type-options: own' => ['own', 'SAMEORIGIN', "frame-ancestors 'self'"],
            'x-frame-options: DENY' => ['nosniff', 'DENY', null],
            'Content-Security-Policy: img-src *; Frame-Ancestors *' => ['nosniff', null, 'img-src *; Frame-Ancestors *'],
            'Content-Security-Policy: img-src *' => ['nosniff', 'SAMEORIGIN', 'img-src *'],
            'HTTP/1.1 304 Not Modified' => [null, null, null],
        ];
        foreach ($expected as $header => $guards) {
            $this->assertSame($guards, self::guards($server->get('/?header=' . urlencode($header))), $header);
        }
    }

    private static function guards(Response $response): array
    {
        return array_map($response->header(...), ['X-Content-Type-Options', 'X-Frame-Options', 'Content-Security-Policy']);
    }
}
