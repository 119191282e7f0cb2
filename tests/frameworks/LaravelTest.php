<?php

namespace Yoke\Tests;

require_once __DIR__ . '/RecognisedCase.php';

final class LaravelTest extends RecognisedCase
{
    protected const NAME = 'laravel';
    protected const JSON_ROUTE = 'routes/stateless.php';
    protected const BOOT_FILE = 'routes/web.php';

    public function testWhatARouteEchoesComesBeforeItsResponse(): void
    {
        $this->assertResponse(201, 'echoed;streamed', $this->serve()->get('/echo'));
    }

    public function testAnErrorKeepsNothingOfTheResponseThatFailed(): void
    {
        $response = $this->serve(ini: ['output_buffering' => 4096])->allowStderr('')->get('/broken-download');

        $this->assertResponse(500, 'Internal server error.', $response);
        $this->assertNull($response->header('Content-Disposition'));
        $this->assertSame(['no-cache, private'], $response->headerValues('Cache-Control'));
    }

    public function testTheLinkToPublicStorageIsFollowed(): void
    {
        file_put_contents(self::$application . '/storage/app/public/avatar.txt', 'A face');
        symlink(self::$application . '/storage/app/public', self::$application . '/public/storage');

        $this->assertResponse(200, 'A face', $this->serve()->get('/storage/avatar.txt'));
    }
}
